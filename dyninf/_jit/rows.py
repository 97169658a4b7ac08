"""What a 1-D array is inside a kernel: a pointer and a length, with no reference count."""

import functools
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
from numba.np.numpy_support import as_dtype
from numpy.typing import NDArray

Row: TypeAlias = NDArray[Any]
Floats: TypeAlias = Annotated[Row, np.dtype(np.float64)]
Floats32: TypeAlias = Annotated[Row, np.dtype(np.float32)]
Ints: TypeAlias = Annotated[Row, np.dtype(np.int64)]
Ints32: TypeAlias = Annotated[Row, np.dtype(np.int32)]
Bytes: TypeAlias = Annotated[Row, np.dtype(np.uint8)]
Records: TypeAlias = Any  # an np.recarray; in a Struct, write Annotated[Records, its dtype]

INDEX = ir.IntType(64)
# PyArrayObject of NumPy's C API: the object's head, then data, nd, dimensions, strides, base and descr.
_HEAD, _POINTER, _EXTENTS = ir.ArrayType(ir.IntType(8), object.__basicsize__), cgutils.voidptr_t, INDEX.as_pointer()
_ARRAY_OBJECT = ir.LiteralStructType([_HEAD, _POINTER, ir.IntType(32), _EXTENTS, _EXTENTS, _POINTER, _POINTER])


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


def typed(function: Any) -> Callable[[Callable[..., Any]], None]:
    """Register a rule from the argument types of `function` to a signature, or to None."""

    def register(rule: Callable[..., Any]) -> None:
        class Template(AbstractTemplate):
            def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
                return rule(*arguments)

        infer_global(function)(Template)

    return register


def builtin(function: Any, rule: Callable[..., Any], *kinds: Any) -> Any:
    """Make the decorated emitter the compiled form of `function`, whose signature `rule` gives from the argument types.

    `kinds`, if given, are the classes that the types of the first arguments must have.
    """

    @typed(function)
    def if_of_kinds(*arguments: Any) -> Any:
        return rule(*arguments) if all(map(isinstance, arguments, kinds)) else None

    return lower_builtin(function, *kinds, types.VarArg(types.Any))


def pack(context: Any, builder: Any, numba_type: Any, *members: Any) -> Any:
    """Return the LLVM value of a type whose data model is a struct of `members`."""
    value = context.get_constant_undef(numba_type)
    for position, member in enumerate(members):
        value = builder.insert_value(value, member, position)
    return value


def raise_if(context: Any, builder: Any, condition: Any, fault: str) -> None:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, IndexError, (f"{fault} in {builder.function.name}",))


def _check_range(context: Any, builder: Any, row: Any, start: Any, count: Any) -> None:
    if numba.config.BOUNDSCHECK:
        length = builder.extract_value(row, 1)
        outside = builder.or_(
            builder.icmp_unsigned(">", start, length), builder.icmp_unsigned(">", count, builder.sub(length, start))
        )
        raise_if(context, builder, outside, "out of bounds")


def _address(context: Any, builder: Any, row: Any, start: Any, count: Any) -> Any:
    _check_range(context, builder, row, start, count)
    return builder.gep(builder.extract_value(row, 0), [start], inbounds=True)


def _read(context: Any, builder: Any, row_type: RowType, row: Any, index: Any) -> Any:
    address = _address(context, builder, row, index, INDEX(1))
    return context.cast(builder, context.unpack_value(builder, row_type.dtype, address), row_type.dtype, row_type.item)


def check_once(c: Any, kind: Any, check: Callable[[Any], None]) -> None:
    """Make an entry call `check`, which may raise, on an argument's class or dtype, unless it passed last time."""
    builder, api = c.builder, c.pyapi
    passed = cgutils.add_global_variable(builder.module, api.pyobj, "passed")
    passed.linkage, passed.initializer = "internal", api.get_null_object()
    with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", kind, builder.load(passed))):
        function = api.unserialize(api.serialize_object(check))
        result = api.call_function_objargs(function, [kind])
        api.decref(function)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            builder.ret(result)  # earlier arguments hold nothing that must be released
        api.decref(result)
        previous = builder.load(passed)
        api.incref(kind)  # so that nothing else can take its address
        builder.store(kind, passed)
        api.decref(previous)


def _check_dtype(wanted: np.dtype[Any], given: np.dtype[Any]) -> None:
    if given != wanted:
        raise TypeError(f"kernel expects a contiguous 1-D array of {wanted}, not of {given}")


@unbox(RowType)
def _unbox_row(row: RowType, array: Any, c: Any) -> Any:
    builder = c.builder

    def refuse_if(condition: Any) -> None:
        with cgutils.if_unlikely(builder, condition):
            c.pyapi.err_set_string("PyExc_TypeError", f"kernel expects a contiguous 1-D array of {row.dtype}")
            builder.ret(c.pyapi.get_null_object())

    # Adapting refuses all but arrays. It writes a shape and a stride per dimension, so leave room for NumPy's most.
    room = builder.bitcast(cgutils.alloca_once(builder, INDEX, 5 + 2 * 64), cgutils.voidptr_t)
    refuse_if(cgutils.is_not_null(builder, c.pyapi.numba_array_adaptor(array, room)))
    fields = builder.load(builder.bitcast(array, _ARRAY_OBJECT.as_pointer()))
    data, ndim, shape, strides, _, dtype = (builder.extract_value(fields, field) for field in range(1, 7))
    refuse_if(builder.icmp_signed("!=", ndim, ndim.type(1)))
    check_once(c, dtype, functools.partial(_check_dtype, as_dtype(row.dtype)))
    length, item = builder.load(shape), c.context.get_data_type(row.dtype)
    strided = builder.icmp_signed("!=", builder.load(strides), INDEX(c.context.get_abi_sizeof(item)))
    refuse_if(builder.and_(strided, builder.icmp_signed(">", length, INDEX(1))))
    return NativeValue(pack(c.context, builder, row, builder.bitcast(data, item.as_pointer()), length))


@builtin(len, lambda row: signature(types.int64, row), RowType)
def _len(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@builtin(operator.getitem, lambda row, _: signature(row.item, row, types.int64), RowType, types.Integer)
def _getitem(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return _read(context, builder, sig.args[0], *values)


@builtin(operator.setitem, lambda row, *_: signature(types.none, row, types.int64, row.dtype), RowType, types.Integer)
def _setitem(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    row, index, value = values
    context.pack_value(builder, sig.args[0].dtype, value, _address(context, builder, row, index, INDEX(1)))
    return context.get_dummy_value()


def span(row: Row, start: int, count: int) -> Row:
    """Return the view ``row[start:start + count]``. Kernels slice with this, as it never clips."""
    return row[start : start + count]


@builtin(span, lambda row, start, count: signature(row, row, types.int64, types.int64), RowType)
def _span(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return pack(context, builder, sig.return_type, _address(context, builder, *values), values[2])


def chain(records: Records, first: int) -> Iterator[int]:
    """Yield the indices of a linked list, whose records have a field `next`. A negative one ends it."""
    while first >= 0:
        current, first = first, int(records[first].next)
        yield current


@builtin(chain, lambda records, first: signature(_CursorType(records, linked=True), records, types.int64))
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
