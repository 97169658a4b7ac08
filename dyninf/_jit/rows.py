"""What a 1-D array is inside a kernel: a pointer and a length, with no reference count."""

import operator
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numpy.typing import NDArray

Row: TypeAlias = NDArray[Any]
Floats: TypeAlias = Annotated[Row, np.dtype(np.float64)]
Floats32: TypeAlias = Annotated[Row, np.dtype(np.float32)]
Ints: TypeAlias = Annotated[Row, np.dtype(np.int64)]
Ints32: TypeAlias = Annotated[Row, np.dtype(np.int32)]
Bytes: TypeAlias = Annotated[Row, np.dtype(np.uint8)]
Records: TypeAlias = Any  # an np.recarray; in a Struct, write Annotated[Records, its dtype]

INDEX = ir.IntType(64)


class RowType(types.IterableType):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"row({dtype})")

    @property
    def item(self) -> Any:
        """Integers are read as int64, so that index arithmetic has one type."""
        return types.int64 if isinstance(self.dtype, types.Integer) else self.dtype

    @property
    def iterator_type(self) -> Any:
        return _CursorType(self, linked=False)

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return "row", (self.dtype,)


class _CursorType(types.SimpleIteratorType):
    def __init__(self, row: RowType, linked: bool) -> None:
        self.row, self.linked = row, linked
        super().__init__(f"cursor({row}, {linked})", types.int64 if linked else row.item)


@register_model(RowType)
class _RowModel(models.StructModel):
    def __init__(self, manager: Any, row: RowType) -> None:
        super().__init__(manager, row, [("data", types.CPointer(row.dtype)), ("length", types.int64)])


@register_model(_CursorType)
class _CursorModel(models.StructModel):
    def __init__(self, manager: Any, cursor: _CursorType) -> None:
        super().__init__(manager, cursor, [("row", cursor.row), ("index", types.EphemeralPointer(types.int64))])


def typed(*functions: Any) -> Callable[[Callable[..., Any]], None]:
    """Register a rule from the argument types of `functions` to a signature, or to None."""

    def register(rule: Callable[..., Any]) -> None:
        for function in functions:

            class Template(AbstractTemplate):
                def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
                    return rule(*arguments)

            infer_global(function)(Template)

    return register


def pack(context: Any, builder: Any, numba_type: Any, *members: Any) -> Any:
    """The LLVM value of a type whose data model is a struct of `members`."""
    value = context.get_constant_undef(numba_type)
    for position, member in enumerate(members):
        value = builder.insert_value(value, member, position)
    return value


def _check_range(context: Any, builder: Any, row: Any, start: Any, count: Any) -> None:
    if numba.config.BOUNDSCHECK:
        length = builder.extract_value(row, 1)
        outside = builder.or_(
            builder.icmp_unsigned(">", start, length), builder.icmp_unsigned(">", count, builder.sub(length, start))
        )
        with cgutils.if_unlikely(builder, outside):
            context.call_conv.return_user_exc(builder, IndexError, (f"out of bounds in {builder.function.name}",))


def _address(context: Any, builder: Any, row: Any, start: Any, count: Any) -> Any:
    _check_range(context, builder, row, start, count)
    return builder.gep(builder.extract_value(row, 0), [start], inbounds=True)


def _read(context: Any, builder: Any, row_type: RowType, row: Any, index: Any) -> Any:
    address = _address(context, builder, row, index, INDEX(1))
    return context.cast(builder, context.unpack_value(builder, row_type.dtype, address), row_type.dtype, row_type.item)


@unbox(RowType)
def _unbox_row(row: RowType, array: Any, c: Any) -> Any:
    native = c.context.make_array(types.Array(row.dtype, 1, "C"))(c.context, c.builder)
    size = INDEX(c.context.get_abi_sizeof(c.context.get_data_type(row.dtype)))
    # Adapting writes a shape and a stride per dimension, so leave room for NumPy's most.
    room = cgutils.alloca_once(c.builder, ir.ArrayType(INDEX, 5 + 2 * 64), zfill=True)
    failed = cgutils.is_not_null(
        c.builder, c.pyapi.numba_array_adaptor(array, c.builder.bitcast(room, cgutils.voidptr_t))
    )
    native._setvalue(c.builder.load(c.builder.bitcast(room, native._getpointer().type)))
    strided = c.builder.and_(
        c.builder.icmp_signed(">", native.nitems, INDEX(1)),
        c.builder.icmp_signed("!=", c.builder.extract_value(native.strides, 0), size),
    )
    failed = c.builder.or_(failed, c.builder.or_(strided, c.builder.icmp_signed("!=", native.itemsize, size)))
    with cgutils.if_unlikely(c.builder, failed):
        c.pyapi.err_set_string("PyExc_TypeError", f"kernel expects a contiguous 1-D array of {row.dtype}")
    return NativeValue(pack(c.context, c.builder, row, native.data, native.nitems), is_error=failed)


@typed(len)
def _type_len(row: Any) -> Any:
    return signature(types.int64, row) if isinstance(row, RowType) else None


@lower_builtin(len, RowType)
def _len(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@typed(operator.getitem)
def _type_getitem(row: Any, index: Any) -> Any:
    if isinstance(row, RowType) and isinstance(index, types.Integer):
        return signature(row.item, row, types.int64)
    return None


@lower_builtin(operator.getitem, RowType, types.Integer)
def _getitem(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return _read(context, builder, sig.args[0], *values)


@typed(operator.setitem)
def _type_setitem(row: Any, index: Any, value: Any) -> Any:
    if isinstance(row, RowType) and isinstance(index, types.Integer):
        return signature(types.none, row, types.int64, row.dtype)
    return None


@lower_builtin(operator.setitem, RowType, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    row, index, value = values
    context.pack_value(builder, sig.args[0].dtype, value, _address(context, builder, row, index, INDEX(1)))
    return context.get_dummy_value()


def span(row: Row, start: int, count: int) -> Row:
    """The view ``row[start:start + count]``. Kernels slice with this, as it never clips."""
    return row[start : start + count]


@typed(span)
def _type_span(row: Any, start: Any, count: Any) -> Any:
    return signature(row, row, types.int64, types.int64)


@lower_builtin(span, RowType, types.Integer, types.Integer)
def _span(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return pack(context, builder, sig.return_type, _address(context, builder, *values), values[2])


def chain(records: Records, first: int) -> Iterator[int]:
    """The indices of a linked list, whose records have a field `next`. A negative one ends it."""
    while first >= 0:
        current, first = first, int(records[first].next)
        yield current


@typed(chain)
def _type_chain(records: Any, first: Any) -> Any:
    return signature(_CursorType(records, linked=True), records, types.int64)


@lower_builtin(chain, RowType, types.Integer)
@lower_builtin("getiter", RowType)
def _start_cursor(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    first = values[1] if sig.return_type.linked else INDEX(0)
    return pack(context, builder, sig.return_type, values[0], cgutils.alloca_once_value(builder, first))


@lower_builtin("iternext", _CursorType)
@iternext_impl(RefType.UNTRACKED)
def _advance_cursor(context: Any, builder: Any, sig: Any, values: Any, result: Any) -> None:
    cursor = sig.args[0]
    row, index_address = builder.extract_value(values[0], 0), builder.extract_value(values[0], 1)
    index = builder.load(index_address)
    if cursor.linked:
        valid = builder.icmp_signed(">=", index, INDEX(0))
    else:
        valid = builder.icmp_signed("<", index, builder.extract_value(row, 1))
    result.set_valid(valid)
    with builder.if_then(valid):
        item = _read(context, builder, cursor.row, row, index)
        if cursor.linked:
            record = cursor.row.dtype
            following = context.get_getattr(record, "next")(context, builder, record, item, "next")
            builder.store(context.cast(builder, following, record.typeof("next"), types.int64), index_address)
            result.yield_(index)
        else:
            builder.store(builder.add(index, INDEX(1)), index_address)
            result.yield_(item)
