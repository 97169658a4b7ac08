"""The one place that knows Numba: its options, its cache, and the types that kernels work on.

Kernels are plain Python over NumPy arrays, and run as such under ``NUMBA_DISABLE_JIT=1``.
Compiled, they cannot allocate, their indices are not checked, and arithmetic on rows fuses into
one vector loop. "The compiler layer" in docs/architecture.md gives the rules.
"""

from dyninf._jit.callbacks import Callback, Callbacks, call, callback_of, stack_row
from dyninf._jit.compiler import clock, entry, inline, kernel
from dyninf._jit.formulas import argmin, highest, lowest, maximum, minimum, ramp, where
from dyninf._jit.memory import as_bytes, copy_bytes, in_registers
from dyninf._jit.rows import Bytes, Floats, Floats32, Ints, Ints32, Records, Row, chain, span
from dyninf._jit.structs import Struct
