"""Users' functions as C callbacks. Kernels call them by address, so no kernel depends on one."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import serialize, types
from numba.core.typing.templates import signature
from numba.extending import is_jitted

from dyninf._jit.rows import INDEX, Floats, Ints, RowType, builtin, pack
from dyninf._jit.structs import Struct

_INTS, _FLOATS = RowType(types.int64), RowType(types.float64)
_SIGNATURE = types.float64(types.int64[::1], types.Array(types.float64, 1, "C", readonly=True))
_C_SIGNATURE = types.float64(types.CPointer(types.int64), types.int64, types.CPointer(types.float64), types.int64)


class Callback:
    """A function of a row of integers and a row of floats, with the globals that it had when pickled."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled, self.address = pickled, 0
        self._function = serialize.loads(pickled)
        self.name: str = self._function.__name__
        if not numba.config.DISABLE_JIT:
            checked = self._function = _with_checks(self._function, {})
            checked.compile(_SIGNATURE)
            checked.disable_compile()

            def guarded(integers: Any, integer_count: int, floats: Any, float_count: int) -> Any:
                try:
                    return checked(numba.carray(integers, integer_count), numba.carray(floats, float_count))
                except Exception:
                    return math.nan

            self._machine_code = numba.cfunc(_C_SIGNATURE)(guarded)
            self.address = self._machine_code.address

    def __call__(self, integers: Ints, floats: Floats) -> float:
        """Call the function from Python, so that what it raises can be seen."""
        floats = floats.view()
        floats.flags.writeable = False
        return float(self._function(integers.copy(), floats))

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self._pickled,)  # an address is only valid in its process

    def __deepcopy__(self, memo: Any) -> "Callback":
        return self


@functools.lru_cache(maxsize=64)
def _load(pickled: bytes) -> Callback:
    return Callback(pickled)


def callback_of(function: Callable[..., Any]) -> Callback:
    """Return `function` compiled. One that was lately compiled with the same globals is used again."""
    plain = function.py_func if is_jitted(function) else function  # type: ignore[attr-defined]
    if not inspect.isfunction(plain):
        raise TypeError(f"function must be a plain or numba.njit function, not {function!r:.60}")
    # No module holds this copy, so it is pickled by value.
    copy = FunctionType(plain.__code__, plain.__globals__, plain.__name__, plain.__defaults__, plain.__closure__)
    try:
        return _load(serialize.dumps(copy))
    except Exception as error:  # Numba's errors share no base class
        raise ValueError(f"{plain.__name__}(labels, parameters) does not compile with Numba: {error}") from None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _with_checks(function: Any, done: dict[Any, Any]) -> Any:
    """Return a jitted copy that checks its indices, as do the jitted functions that it names, also in modules."""
    if function not in done:
        names, cells = dict(function.__globals__), tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
        done[function] = numba.njit(boundscheck=True)(copy)

        used = set(_names_in(function.__code__))

        def checked(value: Any, outer: tuple[ModuleType, ...] = ()) -> Any:
            if is_jitted(value):
                return _with_checks(value.py_func, done)
            if not isinstance(value, ModuleType) or value in outer:
                return value
            members = {name: checked(vars(value)[name], (*outer, value)) for name in used & vars(value).keys()}
            if all(member is vars(value)[name] for name, member in members.items()):
                return value
            module = ModuleType(value.__name__)
            vars(module).update(members)
            return module

        names.update({name: checked(names[name]) for name in used & names.keys()})
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = checked(original.cell_contents)
    return done[function]


class Callbacks(Struct):
    """A fixed list of callbacks, which it keeps alive."""

    addresses: Ints

    def __init__(self, members: tuple[Callback, ...] = ()) -> None:
        super().__init__(addresses=np.array([member.address for member in members], np.int64))
        vars(self)["_members"] = members

    @property
    def members(self) -> tuple[Callback, ...]:
        return cast(tuple[Callback, ...], vars(self)["_members"])

    def __reduce__(self) -> tuple[Any, ...]:
        return Callbacks, (self.members,)


def call(callbacks: Callbacks, index: int, integers: Ints, floats: Floats) -> float:
    """Return the value of one callback, or NaN if it raises. It may overwrite `integers`."""
    try:
        return callbacks.members[index](integers, floats)
    except Exception:
        return math.nan


@builtin(call, lambda callbacks, *_: signature(types.float64, callbacks, types.int64, _INTS, _FLOATS))
def _call(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    callbacks, index, *rows = values
    addresses = context.get_getattr(sig.args[0], "addresses")(context, builder, sig.args[0], callbacks, "addresses")
    address = builder.load(builder.gep(builder.extract_value(addresses, 0), [index]))
    arguments = [builder.extract_value(row, member) for row in rows for member in (0, 1)]
    function_type = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, function_type.as_pointer()), arguments)


def stack_row(count: int) -> Ints:
    """Return a short row of integers that lasts until the kernel returns. Do not call this in a loop."""
    return np.empty(count, np.int64)


@builtin(stack_row, lambda count: signature(_INTS, types.int64))
def _stack_row(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    return pack(context, builder, sig.return_type, builder.alloca(INDEX, values[0]), values[0])
