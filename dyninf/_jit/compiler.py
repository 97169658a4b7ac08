"""The decorators: `entry` for kernels that Python calls, `kernel` and `inline` for the rest."""

import contextlib
import functools
import gc
import inspect
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler, cpu_options, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from dyninf._jit.cache import cache_for
from dyninf._jit.pipeline import EntryCompiler, KernelCompiler
from dyninf._jit.rows import RowType
from dyninf._jit.structs import Struct

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba would truncate whatever else it is handed for these types. Arrays and structs are checked as they are unboxed.
_ACCEPTED = {types.int64: (int, np.integer, np.bool_), types.boolean: (bool, np.bool_)}


def _widened(numba_type: Any) -> Any:
    """Return one type for all integers, so that a kernel is compiled once whatever it is handed."""
    numba_type = types.unliteral(numba_type)
    return types.int64 if isinstance(numba_type, types.Integer) else numba_type


def _make_callable_from_kernels(name: Callable[..., Any], body: Callable[..., Any], inlined: bool) -> None:
    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
        flags.nrt = False
        flags.error_model = "numpy"
        flags.forceinline = inlined
        flags.fastmath = cpu_options.FastMathOptions(False)
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, body, arguments, None, flags, {}, pipeline_class=KernelCompiler)

    class Template(AbstractTemplate):
        key = name

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return compiled(tuple(map(_widened, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    infer_global(name, types.Function(Template))
    lower_builtin(name, types.VarArg(types.Any))(call)


def kernel(function: Function) -> Function:
    """Compile `function` into the kernels that call it. Arguments are positional."""
    _make_callable_from_kernels(function, function, inlined=False)
    return function


def inline(function: Function) -> Function:
    """Make a `kernel` that is always merged into its caller, because it is so small or so hot."""
    _make_callable_from_kernels(function, function, inlined=True)
    return function


class _Compiling(threading.local):
    seconds = 0.0


_compiling = _Compiling()


def clock() -> float:
    """Return seconds that stand still while this thread compiles, since a time limit is for solving."""
    return time.perf_counter() - _compiling.seconds


@contextlib.contextmanager
def _while_compiling() -> Iterator[None]:
    """Stop the clock and the garbage collector, and hold back Ctrl-C, which LLVM's callbacks can swallow."""
    started, collecting, presses = time.perf_counter(), gc.isenabled(), []
    on_main_thread = threading.current_thread() is threading.main_thread()
    holding = on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def hold(*_: object) -> None:
        presses.append(True)
        if len(presses) > 1:
            raise KeyboardInterrupt

    try:
        gc.disable()
        if holding:
            signal.signal(signal.SIGINT, hold)
        yield
    finally:
        if holding:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        _compiling.seconds += time.perf_counter() - started
        if collecting:
            gc.enable()
    if presses:
        raise KeyboardInterrupt


def _type_of(value: Any, parameter: inspect.Parameter) -> Any:
    """A number has the type of its annotation, if it has one. Anything else has the type of its first value."""
    if parameter.annotation in (bool, int, float):
        value = parameter.annotation()
    if isinstance(value, np.ndarray):
        return RowType(numba.from_dtype(value.dtype))
    numba_type = types.float64 if isinstance(value, np.floating) else _widened(numba.typeof(value))
    if numba_type not in (types.boolean, types.int64, types.float64) and not isinstance(value, Struct):
        raise TypeError(f"kernel expects a number, an array or a struct as {parameter.name}")
    return numba_type


def entry(function: Function) -> Function:
    """Make a kernel that Python can call too. It is compiled on first use, cached, and frees the GIL.

    It takes numbers, `Struct`s and contiguous 1-D arrays, and returns numbers or nothing. The
    first call fixes its one signature, and an argument that does not fit it raises `TypeError`.
    """
    if numba.config.DISABLE_JIT:
        return function
    machine_code = None
    checks: list[tuple[int, tuple[type, ...]]] = []

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal machine_code, checks
        if machine_code is None:
            options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
            dispatcher = numba.njit(_nrt=False, pipeline_class=EntryCompiler, **options)(function)
            dispatcher._cache = cache_for(function)
            call.dispatcher = dispatcher  # type: ignore[attr-defined]  # owns the machine code
            signature = tuple(map(_type_of, arguments, inspect.signature(function).parameters.values()))
            checks = [(position, _ACCEPTED[kind]) for position, kind in enumerate(signature) if kind in _ACCEPTED]
            with _while_compiling():
                machine_code = dispatcher.compile(signature)
        for position, accepted in checks:
            if not isinstance(arguments[position], accepted):
                raise TypeError(f"kernel expects {accepted[0].__name__}, not {arguments[position]!r:.60}")
        return machine_code(*arguments)

    _make_callable_from_kernels(call, function, inlined=False)
    return cast(Function, call)
