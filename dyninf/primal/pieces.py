"""The connected pieces of a move's open variables, each as a move of its own, given all other choices."""

from dyninf._jit import Bytes, Ints32, Struct, chain, entry, kernel, span
from dyninf.model.graph import NONE
from dyninf.primal.move import Move, costs_of, ends_of, keep_term, stage_end, start_variable


class Pieces(Struct):
    piece: Move  # its variables have no nodes
    members: Ints32  # the open variables, piece by piece
    starts: Ints32  # of each piece in `members`, and the end of the last
    count: int
    rank: Ints32  # of each variable within its piece, or NONE


def split(pieces: Pieces, move: Move, is_open: Bytes) -> None:
    """Sets `members`, `starts` and `count`."""
    for name in ("members", "starts", "rank"):
        pieces.reserve(name, move.size + 1, 0)
    _find_pieces(pieces, move, is_open)


@entry
def _find_pieces(pieces: Pieces, move: Move, is_open: Bytes) -> None:
    for variable in range(move.size):
        pieces.rank[variable] = NONE
    head = stop = pieces.count = pieces.starts[0] = 0
    for root in range(move.size):
        if is_open[root] and pieces.rank[root] == NONE:
            start, pieces.members[stop], pieces.rank[root] = stop, root, 0
            stop += 1
            while head < stop:
                for own in chain(move.ends, move.variables[pieces.members[head]].first_end):
                    for end in ends_of(move, move.ends[own].term):
                        if is_open[end.variable] and pieces.rank[end.variable] == NONE:
                            pieces.members[stop], pieces.rank[end.variable] = end.variable, stop - start
                            stop += 1
                head += 1
            pieces.count += 1
            pieces.starts[pieces.count] = stop


@kernel
def _members_of(pieces: Pieces, index: int) -> Ints32:
    return span(pieces.members, pieces.starts[index], pieces.starts[index + 1] - pieces.starts[index])


@entry
def cut_out(pieces: Pieces, move: Move, index: int) -> None:
    """Make `pieces.piece` the piece with this index, at the move's choices. It needs the move's room."""
    piece = pieces.piece
    piece.size = piece.label_count = piece.term_count = piece.end_count = piece.table_size = 0
    for variable in _members_of(pieces, index):
        start_variable(piece, NONE, move.variables[variable].count)
        piece.variables[piece.size - 1].choice = move.variables[variable].choice
        costs_of(piece, piece.size - 1)[:] = costs_of(move, variable)
    for variable in _members_of(pieces, index):
        for own in chain(move.ends, move.variables[variable].first_end):
            _copy_term(pieces, move, move.ends[own].term, variable)


@kernel
def _copy_term(pieces: Pieces, move: Move, term: int, leader: int) -> None:
    """Its slice over the open variables, if `leader` is the first of them."""
    piece, ends, order, entries = pieces.piece, ends_of(move, term), 0, 1
    for end in ends:
        if pieces.rank[end.variable] != NONE:
            if not order and end.variable != leader:
                return
            stage_end(piece, order, pieces.rank[end.variable])
            order, entries = order + 1, entries * move.variables[end.variable].count
    table = span(piece.tables, piece.table_size, entries)
    for index in range(entries):
        at, stride = move.terms[term].at, entries
        for end in ends:
            variable = move.variables[end.variable]
            if pieces.rank[end.variable] == NONE:
                at += end.stride * variable.choice
            else:
                stride //= variable.count
                at += end.stride * (index // stride % variable.count)
        table[index] = move.tables[at]
    if order > 1:
        keep_term(piece, order, entries)
    else:
        costs = costs_of(piece, pieces.rank[leader])
        costs[:] = costs + table


@entry
def paste(pieces: Pieces, move: Move, index: int) -> None:
    """Give the move the choices of the piece that was cut out."""
    for variable in _members_of(pieces, index):
        move.variables[variable].choice = pieces.piece.variables[pieces.rank[variable]].choice
