"""Every group of rows, by the name that selects it on the command line."""

import itertools
from collections.abc import Callable, Iterator

from scenarios.bench import (
    batches,
    cold,
    corpus,
    edits,
    footprint,
    frames,
    higher_order,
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
    "shapes": lambda settings: itertools.chain(shapes.other_shapes(settings), higher_order.rows(settings)),
    "batches": batches.against_a_loop,
    "start-up": startup.limits,
}
