"""Every group of rows, by the name that selects it on the command line."""

from collections.abc import Callable, Iterator

from scenarios.bench import (
    cold,
    corpus,
    edits,
    footprint,
    frames,
    moves,
    proofs,
    reading,
    shapes,
    startup,
    steps,
    training,
)
from scenarios.bench.rows import Row, Settings

BENCHMARKS: dict[str, Callable[[Settings], Iterator[Row]]] = {
    "T1": edits.patches_against_trws,
    "T2": edits.patches_on_larger_models,
    "T3": cold.grids,
    "T4": cold.dense_tables,
    "T5": moves.qpbo_moves,
    "T6": corpus.energies,
    "T7": proofs.proofs,
    "T8": steps.search_steps,
    "T9": frames.many_labels,
    "T10": frames.two_labels,
    "T11": training.warm_against_cold,
    "T12": reading.largest_files,
    "T13": footprint.building,
    "T14": footprint.memory,
    "shapes": shapes.other_shapes,
    "start-up": startup.limits,
}
