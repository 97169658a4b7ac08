"""Optimal fusion: each piece that persistency leaves open is solved by elimination, or else by HiGHS."""

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, clock, entry
from dyninf.primal.chance import Chance, new_chance
from dyninf.primal.elimination import eliminate
from dyninf.primal.flipper import Flipper, flip
from dyninf.primal.move import Move, fit_move
from dyninf.primal.ordering import MOST_VARIABLES, Elimination, fit_elimination
from dyninf.primal.pieces import Pieces, cut_out, paste, split
from dyninf.primal.program import solve_program


class PieceSolver:
    """Keeps its buffers from one move to the next."""

    def __init__(self, move: Move, flipper: Flipper) -> None:
        self._move, self._pieces = move, Pieces(piece=Move(incumbent=move.incumbent))
        self._elimination, self._chance, self._flipper = Elimination(), new_chance(0), flipper

    def solve(self, is_open: Bytes, deadline: float) -> None:
        """Improve the choices of the open variables: given the time, to their optimum under the others."""
        move, pieces = self._move, self._pieces
        split(pieces, move, is_open)
        fit_move(pieces.piece, move.size, move.label_count, move.end_count, move.table_size)
        largest = max(tuning.PIECE_LARGEST_TABLE, int(move.variables["count"][: move.size].max(initial=0)))
        fit_elimination(
            self._elimination, min(move.size, MOST_VARIABLES), move.end_count, largest, tuning.PIECE_ENTRIES
        )
        is_solved, done = np.zeros(pieces.count, np.uint8), 0
        while done < pieces.count and clock() < deadline:
            done = _eliminate_pieces(pieces, move, self._elimination, self._chance, is_solved, done)
        sizes, hard = np.diff(pieces.starts[: pieces.count + 1]), np.flatnonzero(is_solved == 0)
        for position, index in enumerate(hard[sizes[hard].argsort(kind="stable")]):
            # Small ones first: what they leave of their share goes to the large ones.
            seconds = (deadline - clock()) / (len(hard) - position)
            if seconds <= 0:
                break
            cut_out(pieces, move, index)
            stop = clock() + seconds
            flip(self._flipper, pieces.piece, tuning.PIECE_FLIP_DEPTH, stop)  # cut short, HiGHS often returns its start
            solve_program(pieces.piece, stop - clock())
            paste(pieces, move, index)


@entry
def _eliminate_pieces(
    pieces: Pieces, move: Move, elimination: Elimination, chance: Chance, is_solved: Bytes, first: int
) -> int:
    """Returns the piece to go on from. One that is too tangled still gains."""
    stop = elimination.work + tuning.LONGEST_CALL_WORK
    for index in range(first, pieces.count):
        if elimination.work > stop:
            return index
        if pieces.starts[index + 1] - pieces.starts[index] <= MOST_VARIABLES:
            cut_out(pieces, move, index)
            is_solved[index] = eliminate(elimination, pieces.piece, chance, tuning.PIECE_LARGEST_TABLE)
            paste(pieces, move, index)
    return pieces.count
