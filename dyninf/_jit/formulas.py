"""Arithmetic on rows of floats, fused into one explicit vector loop.

In a kernel ``out[:] = minimum(source - low, cap)`` builds no temporary: the right side is a
formula, evaluated a vector at a time when it is assigned or reduced. Rows here are a node's
labels, too short for LLVM's own vectoriser, which also will not reduce floats. All rows of a
formula must be equally long.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.typing.templates import signature
from numba.extending import lower_builtin, models, register_model

from dyninf._jit.rows import INDEX, Row, RowType, builtin, pack, raise_if, typed

_VECTOR_BITS = 512  # LLVM splits a vector that is wider than the machine's
_INT32 = ir.IntType(32)


def minimum(a: Any, b: Any) -> Row:
    return np.minimum(a, b)


def maximum(a: Any, b: Any) -> Row:
    return np.maximum(a, b)


def where(condition: Any, a: Any, b: Any) -> Row:
    return np.where(condition, a, b)


def ramp(count: int) -> Row:
    """Return the row 0, 1, ... of each label's own number."""
    return np.arange(count, dtype=float)


def lowest(formula: Row) -> float:
    return float(np.min(np.asarray(formula, float), initial=math.inf))


def highest(formula: Row) -> float:
    return float(np.max(np.asarray(formula, float), initial=-math.inf))


def argmin(formula: Row) -> int:
    """Return the first position of the lowest value."""
    return int(np.argmin(formula))


class FormulaType(types.Type):
    def __init__(self, operation: str, operands: tuple[Any, ...]) -> None:
        self.operation, self.operands = operation, operands
        super().__init__(f"formula:{operation}{operands}")


@register_model(FormulaType)
class _FormulaModel(models.StructModel):
    def __init__(self, manager: Any, formula: FormulaType) -> None:
        super().__init__(manager, formula, [(f"operand{i}", t) for i, t in enumerate(formula.operands)])


def _is_vector(numba_type: Any) -> bool:
    return isinstance(numba_type, RowType | FormulaType)


def holds_unread_rows(numba_type: Any) -> bool:
    """Return whether this is or holds a formula over rows. The name of a tuple or iterator includes its items'."""
    return "formula:" in numba_type.name and "row(" in numba_type.name


def _rows_in(numba_type: Any) -> list[RowType]:
    if isinstance(numba_type, FormulaType):
        return [row for operand in numba_type.operands for row in _rows_in(operand)]
    return [numba_type] if isinstance(numba_type, RowType) else []


def _precision(*operands: Any) -> Any:
    """A formula is computed in the widest precision among its rows, and in float64 if it has none."""
    _check_operands(*operands)
    dtypes = {row.dtype for operand in operands for row in _rows_in(operand)}
    if not dtypes <= {types.float32, types.float64}:
        raise errors.TypingError("a formula takes only rows of floats")
    return types.float32 if dtypes == {types.float32} else types.float64


def _length(builder: Any, numba_type: Any, value: Any) -> Any:
    if isinstance(numba_type, RowType):
        return builder.extract_value(value, 1)
    if numba_type.operation == "ramp":
        return builder.extract_value(value, 0)
    first = next(i for i, operand in enumerate(numba_type.operands) if _is_vector(operand))
    return _length(builder, numba_type.operands[first], builder.extract_value(value, first))


class _Loop:
    """Emits one pass over `length` positions: whole vectors, half a vector, then single values.

    A masked tail would be shorter, but loading what a masked store just wrote stalls the CPU.
    """

    def __init__(self, context: Any, builder: Any, length: Any, *operands: Any) -> None:
        self.context, self.builder, self.length = context, builder, length
        self.scalar = _precision(*operands)
        self.widest = self.width = _VECTOR_BITS // self.scalar.bitwidth
        self.target: Any = None  # the row that is assigned to, if any
        self.start: Any = None

    @property
    def vector(self) -> Any:
        return ir.VectorType(self.context.get_value_type(self.scalar), self.width)

    def run(self, body: Callable[[], None], before_stage: Callable[[], None] = lambda: None) -> None:
        builder, done = self.builder, INDEX(0)
        for width in (self.widest, self.widest // 2, 1):
            self.width = width
            before_stage()
            stop = builder.and_(self.length, INDEX(-self.width))
            if self.width == self.widest // 2:
                with builder.if_then(builder.icmp_signed("<", done, stop)):
                    self.start = done
                    body()
            else:
                with cgutils.for_range_slice(builder, done, stop, INDEX(self.width)) as (self.start, _):
                    body()
                    latch = builder.block
                self._keep_plain(latch.terminator)
            done = stop

    def _keep_plain(self, back_edge: Any) -> None:
        """These loops run a few times: unrolling or vectorising them again only adds branches."""
        module = self.builder.module
        no_unrolling = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.runtime.disable")])
        vectorised = module.add_metadata([ir.MetaDataString(module, "llvm.loop.isvectorized"), _INT32(1)])
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, no_unrolling, vectorised)
        back_edge.set_metadata("llvm.loop", loop)

    def splat(self, scalar: Any) -> Any:
        empty = self.vector(ir.Undefined)
        single = self.builder.insert_element(empty, scalar, _INT32(0))
        return self.builder.shuffle_vector(single, empty, ir.VectorType(_INT32, self.width)(None))

    def _check(self, length: Any, data: Any = None) -> None:
        """Under bounds checks, refuse an operand of another length, or one that the loop overwrites before reading."""
        if not numba.config.BOUNDSCHECK:
            return
        builder = self.builder
        raise_if(self.context, builder, builder.icmp_signed("!=", length, self.length), "rows of unequal length")
        if data is not None and self.target is not None:
            start, stop, target = (
                builder.ptrtoint(address, INDEX)
                for address in (data, builder.gep(data, [length]), builder.extract_value(self.target, 0))
            )
            inside = builder.and_(builder.icmp_unsigned("<", start, target), builder.icmp_unsigned("<", target, stop))
            raise_if(self.context, builder, inside, "a target that starts inside an operand")

    def _locate(self, row_type: RowType, row: Any) -> tuple[Any, Any]:
        stored = ir.VectorType(self.context.get_value_type(row_type.dtype), self.width)
        address = self.builder.gep(self.builder.extract_value(row, 0), [self.start], inbounds=True)
        return stored, self.builder.bitcast(address, stored.as_pointer())

    def store(self, row_type: RowType, row: Any, value: Any) -> None:
        stored, address = self._locate(row_type, row)
        self.builder.store(value if stored == self.vector else self.builder.fptrunc(value, stored), address, align=4)

    def evaluate(self, numba_type: Any, value: Any) -> Any:
        builder = self.builder
        if isinstance(numba_type, RowType):
            self._check(builder.extract_value(value, 1), builder.extract_value(value, 0))
            stored, address = self._locate(numba_type, value)
            loaded = builder.load(address, align=4)
            return loaded if stored == self.vector else builder.fpext(loaded, self.vector)
        if not isinstance(numba_type, FormulaType):
            return self.splat(self.context.cast(builder, value, numba_type, self.scalar))
        if numba_type.operation == "ramp":
            self._check(builder.extract_value(value, 0))
            return self.positions()
        operands = [self.evaluate(t, builder.extract_value(value, i)) for i, t in enumerate(numba_type.operands)]
        if numba_type.operation == "abs":
            name = f"llvm.fabs.v{self.width}f{self.scalar.bitwidth}"
            declared = ir.FunctionType(self.vector, [self.vector])
            return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), operands)
        return _EMITTERS[numba_type.operation](builder, *operands)

    def positions(self) -> Any:
        first = self.splat(self.builder.sitofp(self.start, self.vector.element))
        return self.builder.fadd(first, self.vector([float(offset) for offset in range(self.width)]))

    def reduce(self, operation: str, identity: float, term: Callable[[], Any]) -> Any:
        builder, combine = self.builder, _EMITTERS[operation]
        running: list[Any] = []  # the accumulator of each stage so far

        def fold_to_stage() -> None:
            folded = builder.load(running[-1]) if running else self.vector([identity] * self.width)
            while (half := folded.type.count // 2) >= self.width:
                halves = (ir.VectorType(_INT32, half)(list(range(first, first + half))) for first in (0, half))
                folded = combine(builder, *(builder.shuffle_vector(folded, folded, mask) for mask in halves))
            running.append(cgutils.alloca_once_value(builder, folded))

        self.run(lambda: builder.store(combine(builder, term(), builder.load(running[-1])), running[-1]), fold_to_stage)
        return builder.extract_element(builder.load(running[-1]), _INT32(0))


_EMITTERS: dict[str, Callable[..., Any]] = {
    "add": lambda builder, a, b: builder.fadd(a, b),
    "sub": lambda builder, a, b: builder.fsub(a, b),
    "mul": lambda builder, a, b: builder.fmul(a, b),
    "neg": lambda builder, a: builder.fneg(a),
    "lt": lambda builder, a, b: builder.fcmp_ordered("<", a, b),
    "le": lambda builder, a, b: builder.fcmp_ordered("<=", a, b),
    "gt": lambda builder, a, b: builder.fcmp_ordered(">", a, b),
    "eq": lambda builder, a, b: builder.fcmp_ordered("==", a, b),
    "minimum": lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
    "maximum": lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b),
    "where": lambda builder, condition, a, b: builder.select(condition, a, b),
}


def _check_operands(*operands: Any, conditions: int = 0) -> None:
    """The first `conditions` operands must be comparisons, and no others may be."""
    for position, operand in enumerate(operands):
        if (getattr(operand, "operation", None) in ("lt", "le", "gt", "eq")) != (position < conditions):
            raise errors.TypingError("a comparison of rows is the condition of where(), and nothing else is")


def _define(function: Any, arity: int) -> None:
    @typed(function)
    def type_formula(*operands: Any) -> Any:
        if function is not ramp and not any(map(_is_vector, operands)):
            return None
        _check_operands(*operands, conditions=function is where)
        operands = (types.int64,) if function is ramp else tuple(map(types.unliteral, operands))
        return signature(FormulaType(function.__name__, operands), *operands)

    def build(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        return pack(context, builder, sig.return_type, *values)

    if arity == 2:  # Numba's own rules for numbers must stay the only match for numbers
        for vector in (RowType, FormulaType):
            for other in (RowType, FormulaType, types.Number):
                lower_builtin(function, vector, other)(build)
            lower_builtin(function, types.Number, vector)(build)
    else:
        for first in (types.Integer,) if function is ramp else (RowType, FormulaType):
            lower_builtin(function, first, *[types.Any] * (arity - 1))(build)


for _function in (operator.add, operator.sub, operator.mul, operator.lt, operator.le, operator.gt, operator.eq):
    _define(_function, 2)
_define(minimum, 2)
_define(maximum, 2)
_define(where, 3)
_define(operator.neg, 1)
_define(abs, 1)
_define(ramp, 1)


@typed(operator.setitem)
def _type_assignment(row: Any, index: Any, value: Any) -> Any:
    if isinstance(row, RowType) and isinstance(index, types.SliceType) and isinstance(row.dtype, types.Float):
        return signature(types.none, row, index, types.unliteral(value))
    return None


@lower_builtin(operator.setitem, RowType, types.SliceType, types.Any)
def _assign(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    """Emit ``row[:] = formula``. The slice is not read, as `CheckDialect` has refused any other."""
    (row_type, _, formula_type), (row, _, formula) = sig.args, values
    loop = _Loop(context, builder, builder.extract_value(row, 1), row_type, formula_type)
    loop.target = row
    loop.run(lambda: loop.store(row_type, row, loop.evaluate(formula_type, formula)))
    return context.get_dummy_value()


def _define_reduction(function: Any, operation: str, identity: float) -> None:
    @builtin(function, lambda formula: signature(_precision(formula), formula))
    def emit(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        loop = _Loop(context, builder, _length(builder, sig.args[0], values[0]), sig.args[0])
        return loop.reduce(operation, identity, lambda: loop.evaluate(sig.args[0], values[0]))


_define_reduction(lowest, "minimum", math.inf)
_define_reduction(highest, "maximum", -math.inf)


@builtin(argmin, lambda formula: signature(types.int64, formula))
def _argmin(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    loop = _Loop(context, builder, _length(builder, sig.args[0], values[0]), sig.args[0])
    low = loop.reduce("minimum", math.inf, lambda: loop.evaluate(sig.args[0], values[0]))

    def position_if_lowest() -> Any:
        # "Unordered" keeps the answer a valid position even if a NaN got in.
        is_lowest = builder.fcmp_unordered("<=", loop.evaluate(sig.args[0], values[0]), loop.splat(low))
        return builder.select(is_lowest, loop.positions(), loop.splat(loop.vector.element(math.inf)))

    return builder.fptosi(loop.reduce("minimum", math.inf, position_if_lowest), INDEX)
