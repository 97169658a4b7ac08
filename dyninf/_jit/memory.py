"""Rows and structs as plain bytes, so that one kernel can copy state of any type; and rows kept out of memory."""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import signature

from dyninf._jit.rows import INDEX, Bytes, Floats32, Row, RowType, _check_range, builtin, pack
from dyninf._jit.structs import Struct, _StructType

_BYTES = RowType(types.uint8)
_MOST_IN_REGISTERS = 24


def as_bytes(holder: Row | Struct) -> Bytes:
    """Return a view of the bytes of a row, or of a struct's numbers."""
    if isinstance(holder, Struct):
        return np.asarray(holder._ints)[: holder._numba_type_.number_words].view(np.uint8)
    return np.asarray(holder).view(np.uint8)


@builtin(as_bytes, lambda holder: signature(_BYTES, holder))
def _as_bytes(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    (holder_type,), (holder,) = sig.args, values
    if isinstance(holder_type, _StructType):
        address, length = holder, INDEX(8 * holder_type.number_words)
    else:
        item_size = INDEX(context.get_abi_sizeof(context.get_data_type(holder_type.dtype)))
        address, length = builder.extract_value(holder, 0), builder.mul(builder.extract_value(holder, 1), item_size)
    return pack(context, builder, _BYTES, builder.bitcast(address, cgutils.voidptr_t), length)


def copy_bytes(target: Bytes, source: Bytes) -> None:
    """Copy `source` (n,) into `target` (n,). They must not overlap."""
    target[:] = source


@builtin(copy_bytes, lambda target, source: signature(types.none, _BYTES, _BYTES))
def _copy_bytes(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    (target, source), length = values, builder.extract_value(values[1], 1)
    _check_range(context, builder, target, INDEX(0), length)
    cgutils.raw_memcpy(builder, builder.extract_value(target, 0), builder.extract_value(source, 0), length, 1)
    return context.get_dummy_value()


def in_registers(scratch: Floats32, count: int) -> Floats32:
    """Return a stand-in for ``span(scratch, 0, count)`` that stays out of memory if `count` is a small constant."""
    return scratch[:count]


@builtin(in_registers, lambda scratch, count: signature(scratch, scratch, types.int64), RowType)
def _in_registers(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    scratch, count = values
    _check_range(context, builder, scratch, INDEX(0), count)
    local = cgutils.alloca_once(builder, context.get_value_type(sig.return_type.dtype), _MOST_IN_REGISTERS)
    fits = builder.icmp_signed("<=", count, INDEX(_MOST_IN_REGISTERS))
    data = builder.select(fits, local, builder.extract_value(scratch, 0))
    return pack(context, builder, sig.return_type, data, count)
