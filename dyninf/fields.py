"""How lasting state is declared: each field of a `State` says who owns it, how long it lasts and what it may hold.

    heights: Floats = lasting(Per.NODE, valid=(-1e290, math.inf))

Growth, copies and threads' copies follow from that here; undo and snapshots do in `engine/state/`.

| lifetime | undone | in a copy | in a snapshot | in a thread's copy |
| --- | --- | --- | --- | --- |
| `lasting` | yes | copied | saved, and checked on loading | shared |
| `derived` | yes | copied | rebuilt on loading | shared |
| `unrecorded` | no | copied | rebuilt on loading | shared |
| `scratch` | no | new | new | new |
"""

import enum
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from dyninf._jit import Struct, as_bytes

AnyState = TypeVar("AnyState", bound="State")


class Room(NamedTuple):
    """The size of a graph that arrays must have room for. The names are those of the graph's own numbers."""

    node_count: int
    unary_size: int
    factor_count: int
    slot_count: int
    message_size: int
    most_labels: int
    longest_factor: int

    @classmethod
    def of(cls, graph: Any) -> Self:
        return cls(*[getattr(graph, name) for name in cls._fields])

    @property
    def longest_row(self) -> int:
        return max(self.most_labels, self.longest_factor)


class Per(enum.IntEnum):
    """What an array has an entry for. All but `MODEL` are the place of their count in `Room`."""

    NODE, LABEL, FACTOR, SLOT, MESSAGE, MODEL = range(6)


class Lifetime(enum.Enum):
    LASTING, DERIVED, UNRECORDED, SCRATCH, REFERENCE = range(5)


@dataclass(frozen=True)
class Field:
    """One declaration. Call `lasting`, `derived`, `unrecorded` or `scratch` with these as arguments."""

    lifetime: Lifetime
    per: Per = Per.MODEL
    valid: Any = None  # (least, most), either a function of the core if need be; for records, a pair for each column
    initial: Any = None  # if not zeros
    width: str | None = None  # the number, in the same struct, of entries for each node or factor
    size: int | Callable[[Room], int] = 0  # of an array that belongs to the whole model
    used: tuple[str | None, str] | None = None  # of a list: the numbers at which its entries start and stop
    summed: bool = False  # each thread counts from 0, and the counts are added back
    zeroed: bool = True  # scratch that is always written before it is read need not be
    sparse: bool = False  # it is mostly all 0, and then takes no memory if it is left alone
    shared: bool = False  # its entries never change, so copies can share them
    name: str = ""
    type: Any = None

    @property
    def is_number(self) -> bool:
        return self.type in (int, float)

    @property
    def is_array(self) -> bool:
        return hasattr(self.type, "__metadata__")

    @property
    def dtype(self) -> Any:
        return self.type.__metadata__[0]

    @property
    def is_undone(self) -> bool:
        return self.lifetime in (Lifetime.LASTING, Lifetime.DERIVED)

    def length(self, state: "State", room: Room) -> int:
        if self.per is Per.MODEL:
            return self.size(room) if callable(self.size) else self.size
        return int(room[self.per] * (getattr(state, self.width) if self.width else 1))

    def in_use(self, state: "State", room: Room) -> slice:
        if self.used:
            return slice(*[getattr(state, name) if name else 0 for name in self.used])
        return slice(0, len(getattr(state, self.name)) if self.per is Per.MODEL else self.length(state, room))


_DECLARERS: list[Callable[..., Any]] = [functools.partial(Field, lifetime) for lifetime in Lifetime]
lasting, derived, unrecorded, scratch, reference = _DECLARERS  # a reference is to a `State` declared elsewhere


class State(Struct):
    """A `Struct` whose every field is declared, or is a `State` in turn. Those are made with it, unless given."""

    fields: ClassVar[dict[str, Field]]
    nested: ClassVar[dict[str, type["State"]]]
    _growing: ClassVar[list[Field]]

    def __init_subclass__(cls) -> None:
        cls.fields, cls.nested = {}, {}
        for name, annotation in cls.__annotations__.items():
            if isinstance(field := vars(cls).get(name), Field):
                cls.fields[name] = replace(field, name=name, type=annotation)
            elif isinstance(annotation, type) and issubclass(annotation, State):
                cls.nested[name] = annotation
            else:
                raise TypeError(f"declare {cls.__name__}.{name} as lasting, derived, unrecorded or scratch")
        for field in cls.fields.values():
            if (field.lifetime is Lifetime.LASTING) != (field.valid is not None):
                raise TypeError(f"{cls.__name__}.{field.name} must have a valid range if, and only if, it is lasting")
        lifetimes = {field.lifetime for field in cls.fields.values() if field.is_number}
        if Lifetime.UNRECORDED in lifetimes and lifetimes & {Lifetime.LASTING, Lifetime.DERIVED}:
            raise TypeError(f"the numbers of {cls.__name__} are undone together, so none can be unrecorded")
        cls._growing = [field for field in cls.fields.values() if field.per is not Per.MODEL or field.size]
        super().__init_subclass__()

    def __init__(self, room: Room | None = None, /, **given: Any) -> None:
        super().__init__(**given)
        for name, field in self.fields.items():
            if field.initial is not None and name not in given:
                setattr(self, name, field.initial() if callable(field.initial) else field.initial)
        known: dict[type, Any] = {type(value): value for value in given.values()}
        for name, kind in self.nested.items():
            if name not in given:
                referred = [field for field in kind.fields.values() if field.lifetime is Lifetime.REFERENCE]
                known[kind] = kind(**{field.name: known[field.type] for field in referred})
                setattr(self, name, known[kind])
        if room is not None:
            self.grow(room)

    def grow(self, room: Room) -> None:
        """Make room in every array, also of the nested states. New entries are 0."""
        for field in self._growing:
            if (length := field.length(self, room)) > len(old := getattr(self, field.name)):
                is_kept = field.lifetime is not Lifetime.SCRATCH and (not field.sparse or old.any())
                self.reserve(field.name, length, None if is_kept else 0, zeroed=field.zeroed)
        for name in self.nested:
            getattr(self, name).grow(room)


def declared(kind: type[State], prefix: str = "") -> Iterator[tuple[str, Field]]:
    """Yield each field of a state and of those nested in it, with the path of its own state, such as "dual."."""
    for name in kind.__annotations__:
        if name in kind.nested:
            yield from declared(kind.nested[name], f"{prefix}{name}.")
        elif kind.fields[name].lifetime is not Lifetime.REFERENCE:
            yield prefix, kind.fields[name]


def state_at(root: State, path: str) -> Any:
    return functools.reduce(getattr, path.split(".")[:-1], root)


def copy_of(state: AnyState, room: Room, is_copied: Callable[[Field], bool] | None = None) -> AnyState:
    """Return an independent copy. With `is_copied` it is a thread's: it shares the other arrays, and sums from 0."""
    copies: dict[int, Any] = {}

    def copy(source: Any) -> Any:
        target = copies[id(source)] = source.shallow_copy()
        for name in source.nested:
            setattr(target, name, copy(getattr(source, name)))
        for name, field in source.fields.items():
            value, used = getattr(source, name), field.in_use(source, room) if field.is_array else None
            is_copy = is_copied(field) if is_copied else field.lifetime is not Lifetime.SCRATCH
            if field.lifetime is Lifetime.REFERENCE:
                setattr(target, name, copies[id(value)])
            elif field.shared:
                setattr(target, name, value[used])
            elif is_copy and field.is_array:
                target.allocate(name, len(value))
                if not field.sparse or value[used].any():
                    as_bytes(getattr(target, name)[used])[:] = as_bytes(value[used])  # records are slow to assign
            elif not is_copy and (field.lifetime is Lifetime.SCRATCH or field.summed):
                if field.is_array:
                    target.allocate(name, len(value), zeroed=field.zeroed)
                else:
                    setattr(target, name, field.type())
        return target

    return copy(state)  # type: ignore[no-any-return]
