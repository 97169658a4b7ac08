"""T6: the energies that five seconds reach on the corpus, beside toulbar2's."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import dyninf
from scenarios.bench import toulbar2
from scenarios.bench.rows import Row, Settings, Target

SECONDS = 5


@dataclass(frozen=True)
class Instance:
    path: Path
    evidence: Path | None
    best_energy: float

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".xz").removesuffix(".gz").rsplit(".", 1)[0]

    def model(self) -> dyninf.Model:
        return dyninf.read(self.path, evidence=self.evidence)

    def by_toulbar2(self, model: dyninf.Model, seconds: int) -> toulbar2.Outcome:
        return toulbar2.solve_both_ways(model, self.path, self.evidence, seconds)


def instances(settings: Settings) -> list[Instance]:
    folder = settings.uai_folder()
    rows = csv.DictReader((folder / "reference.csv").read_text().splitlines())
    return [
        Instance(folder / r["file"], folder / r["evidence"] if r["evidence"] else None, float(r["best_energy"]))
        for r in rows
    ]


def reaches(energy: float, goal: float) -> bool:
    return energy <= goal + 1e-8 * max(1, abs(goal))


def energies(settings: Settings) -> Iterator[Row]:
    corpus = instances(settings)
    toulbar2.require()
    missed, infeasible, beaten = [], [], []
    for instance in corpus:
        model = instance.model()
        energy = dyninf.solve(model, time_limit=SECONDS, threads=settings.threads, seed=int(settings.other)).energy
        if not reaches(energy, instance.best_energy):
            missed.append(f"{instance.name} +{energy - instance.best_energy:.3g}")
            if energy == math.inf:
                infeasible.append(instance.name)
            if not reaches(energy, instance.by_toulbar2(model, SECONDS).energy):
                beaten.append(instance.name)
    yield Row(
        f"files at their best known energy in {SECONDS} s; all files",
        len(corpus) - len(missed),
        len(corpus),
        Target(0.8, not infeasible),
        Target(0.9, not beaten),
        f"missed: {', '.join(missed) or 'none'}; of these, above toulbar2: {', '.join(beaten) or 'none'}",
        unit="files",
    )
