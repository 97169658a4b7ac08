"""How each stored sample was made, so that a test can make the same thing with today's code.

`python -m tests.stored.recipes FOLDER` writes them all. Do that once for each new format, and never edit a sample.
"""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import dyninf
from tests.support.checks import stop_after


def waves(*shape):
    """Irregular costs that depend on no generator of random numbers."""
    return np.sin(np.arange(float(np.prod(shape))) ** 2).round(2).reshape(shape)


def mixed_model():
    model = dyninf.Model([waves(count) + node / 10 for node, count in enumerate([2, 3, 4, 3, 1, 3, 3])])
    model.add_factors([[0, 1], [1, 2]], dyninf.Table([waves(2, 3), np.where(waves(3, 4) > 0.9, np.inf, 1)]))
    model.add_factors([[1, 3, 5], [3, 5, 6]], dyninf.Potts(), [0.5, -0.25])
    model.add_factors([[2, 3], [5, 6]], dyninf.TruncatedLinear(2), [0.3, 0])
    model.add_factors([[2, 6]], dyninf.TruncatedQuadratic(), 0.1)
    model.add_factors(np.empty((1, 0), int), dyninf.Table(7.0))
    model.clamp(0, 1)
    model.forbid(2, 3)
    return model


def grid_model():
    return dyninf.grid(waves(4, 5, 3), dyninf.Potts(), [0.2 + waves(3, 5) / 10, 0.3])


def named_model():
    def table(variables, values):
        names = {variable: ["no", "yes"] for variable in variables}
        return SimpleNamespace(variables=variables, values=np.array(values), state_names=names)

    tables = [table(["rain"], [0.8, 0.2]), table(["wet", "rain"], [[0.9, 0.1], [0.1, 0.9]])]
    return dyninf.from_pgmpy(SimpleNamespace(factors=tables, nodes=lambda: ["rain", "wet"]), {"wet": "yes"})


def compiled_model():
    def bend(labels, parameters):
        return parameters[0] * abs(labels[0] - 2 * labels[1] + labels[2])

    model = dyninf.Model(waves(5, 4))
    model.add_factors(np.arange(3)[:, None] + np.arange(3), dyninf.Compiled(bend, [0.4], lowest=0))
    return model


def model_of_an_edited_engine():
    return restructured().to_model()


def frustrated(**options):
    return dyninf.Engine(dyninf.grid(waves(7, 7, 2) / 10, dyninf.Potts(), [waves(6, 7), waves(7, 6)]), **options)


def unsolved():
    return dyninf.Engine(mixed_model())


def cut_short():
    engine = frustrated(seed=3)
    engine.solve(callback=stop_after(4))
    return engine


def stalled():
    engine = frustrated(schedule="forests", score="wta", fusion=True)
    engine.solve(gap=1e-3)
    return engine


def proved():
    engine = frustrated()
    engine.solve(exact=True)
    return engine


def infeasible():
    engine = unsolved()
    engine.forbid(0, 1)
    engine.solve()
    return engine


def restructured():
    engine = dyninf.Engine(grid_model())
    engine.solve()
    engine.remove_factors([1, 5, 8])
    engine.add_factors([[0, 19, *engine.add_nodes([[0, 0.5]])]], dyninf.Table(waves(3, 3, 2)))
    engine.set_potential([2, 3], dyninf.TruncatedLinear(1.5))
    return engine


def after_a_cut(labels=2):
    """Just large enough for the whole-model solvers."""
    engine = dyninf.Engine(dyninf.grid(waves(2, 1000, labels), dyninf.Potts(), 0.3))
    engine.solve(gap=0.01)
    return engine


def after_whole_model_sweeps():
    return after_a_cut(labels=3)


MODELS = [mixed_model, grid_model, named_model, compiled_model, model_of_an_edited_engine]
ENGINES = [unsolved, cut_short, stalled, proved, infeasible, restructured, after_a_cut, after_whole_model_sweeps]

if __name__ == "__main__":
    import lzma

    folder = Path(sys.argv[1])
    folder.mkdir()
    for recipe in MODELS:
        (folder / f"{recipe.__name__}.xz").write_bytes(lzma.compress(pickle.dumps(recipe())))
    (folder / "pickled_engine.xz").write_bytes(lzma.compress(pickle.dumps(cut_short())))
    for recipe in ENGINES:
        path = folder / f"{recipe.__name__}.xz"
        recipe().save(path)
        path.write_bytes(lzma.compress(path.read_bytes()))
