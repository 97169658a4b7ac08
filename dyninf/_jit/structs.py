"""Groups of arrays and numbers that reach a kernel as one pointer.

A tuple of arrays costs microseconds to pass from Python and dozens of registers to pass on.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numba
import numpy as np
from numba.core import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from dyninf._jit.rows import INDEX, Row, RowType, check_once, pack

_CACHE_LINE = 64


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields  # name -> (first word, type)
        self.number_words = 2 * sum(isinstance(field, types.Number) for _, field in fields.values())
        super().__init__(name)


class Struct:
    """Declare fields by annotation: `int`, `float`, a row type such as `Floats`, or a `Struct`.

    Kernels read and write the numbers and the arrays' contents. Only Python binds a field to
    another array, between calls. Arrays start empty and numbers at 0.
    """

    _numba_type_: ClassVar[_StructType]
    numbers: ClassVar[np.dtype[Any]]  # the layout of `as_bytes(struct)`
    _empty: ClassVar[dict[str, Row]]
    _address: int
    _ints: memoryview
    _floats: "memoryview[float]"

    def __init_subclass__(cls) -> None:
        fields, cls._empty = {}, {}
        declared = {name: kind for name, kind in cls.__annotations__.items() if "ClassVar" not in str(kind)}
        numbers_first = sorted(declared.items(), key=lambda field: field[1] not in (int, float))
        for position, (name, annotation) in enumerate(numbers_first):
            word = 2 * position  # an array takes two words: address and length
            if annotation in (int, float):
                fields[name] = word, numba.typeof(annotation())
                setattr(cls, name, _number(word, annotation))
            elif hasattr(annotation, "__metadata__"):  # Annotated with a dtype
                dtype = annotation.__metadata__[0]
                fields[name] = word, RowType(numba.from_dtype(dtype))
                setattr(cls, name, _Array(name, word, dtype))
                cls._empty[name] = _for_kernels(np.empty(0, dtype))
            else:
                fields[name] = word, annotation._numba_type_
                setattr(cls, name, _Nested(name, word))
        scalars = [(name, kind) for name, kind in numbers_first if kind in (int, float)]
        cls.numbers = np.dtype([field for name, kind in scalars for field in ((name, kind), ("", "V8"))])
        cls._numba_type_ = _StructType(f"{cls.__module__}.{cls.__name__}", fields)

    def __init__(self, **fields: Any) -> None:
        self._allocate(self._empty)
        for name, value in fields.items():
            setattr(self, name, value)

    def _allocate(self, attributes: dict[str, Any]) -> None:
        block = memoryview(bytearray(16 * len(self._numba_type_.fields)))
        vars(self).update(attributes, _address=_address_of(block), _ints=block.cast("q"), _floats=block.cast("d"))

    def shallow_copy(self, **own: Any) -> Self:
        """Return a struct with a copy of the numbers and the same arrays and structs, but for the fields given."""
        copy = object.__new__(type(self))
        copy._allocate(vars(self))
        copy._ints[:] = self._ints
        for name, value in own.items():
            setattr(copy, name, value)
        return copy

    def allocate(self, name: str, size: int, kept: int = 0, *, zeroed: bool = True) -> None:
        """Give array `name` new memory for `size` entries, the first `kept` of them as they were."""
        field = vars(type(self))[name]
        new = _aligned(np.zeros if zeroed else np.empty, size, field.dtype)
        if kept:
            new[:kept] = getattr(self, name)[:kept]
        field.bind(self, new)

    def reserve(self, name: str, size: int, keep: int | None = None, *, zeroed: bool = True) -> None:
        """Make array `name` hold `size` entries, keeping the first `keep` (default: all).

        The rest is zero. Spare room makes growth amortised, and costs no memory until written.
        """
        if size > (old := len(getattr(self, name))):
            self.allocate(name, max(size + size // 8 + 8, 2 * old), old if keep is None else keep, zeroed=zeroed)

    def reserve_scratch(self, name: str, size: int) -> None:
        """Make room in an array that is written before it is read, so that nothing is kept or zeroed."""
        self.reserve(name, size, 0, zeroed=False)

    def as_row(self, name: str) -> Row:
        """Return an array as it is, or a whole number as a view with that one entry."""
        word = self._numba_type_.fields[name][0]
        return getattr(self, name) if name in self._empty else np.asarray(self._ints)[word : word + 1]

    def __getstate__(self) -> dict[str, Any]:
        # joblib sends an array object that it has seen before with its old contents, so each is a new view.
        fields = {name: getattr(self, name) for name in self._numba_type_.fields}
        return fields | {name: fields[name].view() for name in self._empty}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        Struct.__init__(self, **fields | {name: owned(fields[name]) for name in self._empty if name in fields})


def owned(array: Row) -> Row:
    """Return `array`, or a copy unless it alone holds its memory and may be written.

    Unpickling can give an array that is mapped from a file or shared with another object, and kernels check neither.
    """
    return np.require(array, requirements=["C_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ENSUREARRAY"])


class _Nested:
    """A field that holds a struct. With no `__get__`, reading finds the instance's own attribute at full speed."""

    def __init__(self, name: str, word: int) -> None:
        self.name, self.word = name, word

    def __set__(self, struct: Struct, nested: Struct) -> None:
        # One statement with no call in it, so that Ctrl-C cannot separate the address from its owner.
        struct._ints[self.word], struct.__dict__[self.name] = nested._address, nested


class _Array:
    """A field that holds an array. It is read and set as `_Nested` is."""

    def __init__(self, name: str, word: int, dtype: np.dtype[Any]) -> None:
        self.name, self.word, self.dtype = name, word, dtype

    def __set__(self, struct: Struct, array: Row) -> None:
        if array.dtype != self.dtype or array.ndim != 1 or not array.flags.c_contiguous:
            raise TypeError(f"{self.name} must be a contiguous 1-D array of {self.dtype}")
        self.bind(struct, array)

    def bind(self, struct: Struct, array: Row) -> None:
        words, word, new = struct._ints, self.word, (_address_of(array), len(array), _for_kernels(array))
        words[word], words[word + 1], struct.__dict__[self.name] = new


def _address_of(memory: Any) -> int:
    """Return where an array or a buffer starts. Asking ctypes first is several times quicker than asking NumPy."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))
    except (TypeError, ValueError):  # it is read-only or empty
        return int(np.asarray(memory).ctypes.data)


def _for_kernels(array: Row) -> Row:
    return array.view(np.recarray) if numba.config.DISABLE_JIT and array.dtype.names else array


def _aligned(allocate: Callable[..., Row], size: int, dtype: np.dtype[Any]) -> Row:
    """Return an array that starts on a cache line, since a vector that straddles two takes twice as long to load."""
    if size * dtype.itemsize < 64 * _CACHE_LINE:
        return allocate(size, dtype)
    memory = allocate(size * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.frombuffer(memory.data, dtype, size, -memory.ctypes.data % _CACHE_LINE)


def _number(word: int, kind: type) -> property:
    def write_int(struct: Struct, value: int) -> None:
        struct._ints[word] = int(value)

    def write_float(struct: Struct, value: float) -> None:
        struct._floats[word] = float(value)

    if kind is int:
        return property(lambda struct: struct._ints[word], write_int)
    return property(lambda struct: struct._floats[word], write_float)


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: _StructType) -> None:
        super().__init__(manager, struct, INDEX.as_pointer())


@infer_getattr
class _StructAttribute(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.fields[name][1] if name in struct.fields else None


def _check_class(wanted: str, given: type) -> None:
    if not issubclass(given, Struct) or given._numba_type_.name != wanted:
        raise TypeError(f"kernel expects a {wanted}, not a {given.__name__}")


@unbox(_StructType)
def _unbox_struct(struct: _StructType, instance: Any, c: Any) -> Any:
    check_once(c, c.pyapi.get_type(instance), functools.partial(_check_class, struct.name))
    address = c.pyapi.object_getattr_string(instance, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), INDEX.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


def _word(builder: Any, struct: Any, word: int, llvm_type: Any) -> Any:
    return builder.bitcast(builder.gep(struct, [INDEX(word)], inbounds=True), llvm_type.as_pointer())


@lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, struct_type: _StructType, struct: Any, name: str) -> Any:
    word, field_type = struct_type.fields[name]
    llvm_type = context.get_value_type(field_type)

    def load_fixed(word: int, llvm_type: Any) -> Any:
        # No kernel rebinds a field; without this hint LLVM reloads it after every store.
        value = builder.load(_word(builder, struct, word, llvm_type))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(field_type, RowType):
        return pack(context, builder, field_type, load_fixed(word, llvm_type.elements[0]), load_fixed(word + 1, INDEX))
    if isinstance(field_type, _StructType):
        return load_fixed(word, llvm_type)
    return builder.load(_word(builder, struct, word, llvm_type))


@lower_setattr_generic(_StructType)
def _set_field(context: Any, builder: Any, sig: Any, values: Any, name: str) -> None:
    word, field_type = sig.args[0].fields[name]
    if not isinstance(field_type, types.Number):
        raise TypeError(f"a kernel cannot rebind {name}")
    value = context.cast(builder, values[1], sig.args[1], field_type)
    builder.store(value, _word(builder, values[0], word, value.type))
