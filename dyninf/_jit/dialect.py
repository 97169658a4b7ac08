"""A compiler pass that refuses valid Python to which the compiled code would give another meaning."""

import inspect
import operator
from typing import Any

from numba.core import analysis, compiler_machinery, errors, ir, types

from dyninf._jit.formulas import holds_unread_rows
from dyninf._jit.memory import copy_bytes
from dyninf._jit.rows import RowType

_writers: set[tuple[Any, ...]] = set()  # the function and argument types of each kernel that may write floats


def _expression(statement: Any, *operations: str) -> Any:
    """Return the right side of an assignment if it is one of these operations, or else None."""
    value = statement.value if isinstance(statement, ir.Assign) else None
    return value if isinstance(value, ir.Expr) and value.op in operations else None


def _fault(state: Any, statement: Any) -> str | None:
    """Return the rule that a statement breaks by itself, if any."""
    type_of = state.typemap
    if isinstance(statement, ir.Assign) and isinstance(type_of[statement.target.name], types.SliceType):
        call = _expression(statement, "call")
        if not call or any(type_of[bound.name] != types.none for bound in call.args):
            return "the only slice is [:]; use span() for a part of a row"
    if access := statement if isinstance(statement, ir.SetItem) else _expression(statement, "getitem"):
        row = access.target if access is statement else access.value
        if isinstance(type_of[row.name], RowType) and getattr(type_of[access.index.name], "literal_value", 0) < 0:
            return "an index cannot be negative"
    if binary := _expression(statement, "binop", "inplace_binop"):
        left, right = type_of[binary.lhs.name], type_of[binary.rhs.name]
        if binary.fn in (operator.is_, operator.is_not) and types.none not in (left, right):
            return "`is` can only compare with None"
        is_power = binary.fn in (operator.pow, operator.ipow) and isinstance(left, types.Integer)
        if is_power and isinstance(right, types.Integer) and getattr(right, "literal_value", -1) < 0:
            return "an integer's exponent must be a constant that is not negative"
    return None


def _may_write_floats(state: Any, statement: Any) -> bool:
    """Any two rows may overlap, and a row of bytes may be a view of floats."""
    if isinstance(statement, ir.SetItem):
        row = state.typemap[statement.target.name]
        return isinstance(row, RowType) and (isinstance(row.dtype, types.Float) or row.dtype == types.uint8)
    if (call := _expression(statement, "call")) and isinstance(callee := state.typemap[call.func.name], types.Function):
        function = inspect.unwrap(callee.typing_key)
        return function is copy_bytes or (function, *state.calltypes[call].args) in _writers
    return False


def _refuse_stale_formulas(state: Any) -> None:
    """A formula reads its rows when it is used, and NumPy when it is made, so no write may come between."""
    formulas = {name for name, numba_type in state.typemap.items() if holds_unread_rows(numba_type)}
    if not formulas:
        return
    blocks = state.func_ir.blocks
    flow, names = analysis.compute_cfg_from_blocks(blocks), analysis.compute_use_defs(blocks)
    needed_by = analysis.compute_live_map(flow, blocks, names.usemap, names.defmap)
    for label, block in blocks.items():
        needed = {name for successor, _ in flow.successors(label) for name in needed_by[successor]}
        for statement in reversed(block.body):
            made = {statement.target.name} if isinstance(statement, ir.Assign) else set()
            needed -= made
            if needed & formulas and _may_write_floats(state, statement):
                raise errors.TypingError("a formula made before this write is used after it", statement.loc)
            needed |= {variable.name for variable in statement.list_vars()} - made


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=True)
class CheckDialect(compiler_machinery.AnalysisPass):
    """Runs after type inference, which has compiled, and so checked, every callee."""

    _name = "dyninf_check_dialect"

    def __init__(self) -> None:  # abstract in Numba
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.body:
                if fault := _fault(state, statement):
                    raise errors.TypingError(fault, statement.loc)
                if _may_write_floats(state, statement):
                    _writers.add((state.func_id.func, *state.args))
        _refuse_stale_formulas(state)
        return False
