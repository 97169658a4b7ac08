"""How lasting state is declared: each field of a `State` says who owns it, how long it lasts and what it may hold.

    heights: Floats = lasting(Per.NODE, valid=(-1e290, math.inf))

Growth, copies and threads' copies follow from that here; undo and snapshots do in `engine/state/`.

| lifetime | undone | in a copy | in a snapshot | in a thread's copy |
| --- | --- | --- | --- | --- |
| `lasting` | yes | copied | saved, and checked on loading | shared |
| `derived` | yes | copied | rebuilt on loading | shared |
| `unrecorded` | no | copied | rebuilt on loading | shared |
| `scratch` | no | new | new | new |

Threads share only arrays: what a thread writes to a number is lost, unless it is `summed`.
"""

import enum
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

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
        return cls._make(_read_room(graph))

    @property
    def longest_row(self) -> int:
        return max(self.most_labels, self.longest_factor)


_read_room = operator.attrgetter(*Room._fields)


class Per(enum.IntEnum):
    """What an array has an entry for. All but `MODEL` are the place of their count in `Room`."""

    NODE, LABEL, FACTOR, SLOT, MESSAGE, MODEL = range(6)


class Lifetime(enum.Enum):
    LASTING, DERIVED, UNRECORDED, SCRATCH, REFERENCE = range(5)


_SCRATCH, _REFERENCE = Lifetime.SCRATCH, Lifetime.REFERENCE  # quicker to look up


@dataclass(frozen=True)
class Field:
    """One declaration. Call `lasting`, `derived`, `unrecorded` or `scratch` with these as arguments."""

    lifetime: Lifetime
    per: Per = Per.MODEL
    valid: Any = None  # (least, most), either a function of the core if need be; for records, a pair for each column
    initial: Any = None  # of what belongs to the whole model; all else starts as zeros
    width: str | None = None  # the number, in the same struct, of entries for each node or factor
    size: Callable[[Room], int] | None = None  # of an array that belongs to the whole model
    used: tuple[str | None, str] | None = None  # of a list: the numbers at which its entries start and stop
    summed: bool = False  # each thread counts from 0, and the counts are added back
    zeroed: bool = True  # scratch that is always written before it is read need not be
    sparse: bool = False  # it is mostly all 0, and then takes no memory if it is left alone
    shared: bool = False  # its entries never change, so copies can share them
    since: int = 1  # the first snapshot format that holds it
    name: str = ""
    type: Any = None

    @functools.cached_property
    def is_number(self) -> bool:
        return self.type in (int, float)

    @functools.cached_property
    def is_array(self) -> bool:
        return hasattr(self.type, "__metadata__")

    @property
    def dtype(self) -> Any:
        return self.type.__metadata__[0]

    @property
    def is_undone(self) -> bool:
        return self.lifetime in (Lifetime.LASTING, Lifetime.DERIVED)

    def length(self, state: "State", room: Room) -> int:
        """Return how many entries an array has, if that depends on the graph."""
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
    # Small models are made by the thousand, so what follows from the declarations is worked out once for each class.
    _initial: ClassVar[list[tuple[str, Any]]]
    _references: ClassVar[list[tuple[str, type]]]
    _growing: ClassVar[list[tuple[str, Callable[[Room], int], Field]]]

    def __init_subclass__(cls) -> None:
        cls.fields, cls.nested = {}, {}
        for name, annotation in cls.__annotations__.items():
            if isinstance(field := vars(cls).get(name), Field):
                size = field.size if field.per is Per.MODEL else operator.itemgetter(int(field.per))
                cls.fields[name] = replace(field, name=name, type=annotation, size=size)
            elif isinstance(annotation, type) and issubclass(annotation, State):
                cls.nested[name] = annotation
            else:
                raise TypeError(f"declare {cls.__name__}.{name} as lasting, derived, unrecorded or scratch")
        for field in cls.fields.values():
            if (field.lifetime is Lifetime.LASTING) != (field.valid is not None):
                raise TypeError(f"{cls.__name__}.{field.name} must have a valid range if, and only if, it is lasting")
            is_owned, may_be_wide = field.per is not Per.MODEL, field.per in (Per.NODE, Per.FACTOR)
            if (is_owned and field.initial is not None) or (field.width and not may_be_wide):
                raise TypeError(f"{cls.__name__}.{field.name} cannot have this initial value or width")
        lifetimes = {field.lifetime for field in cls.fields.values() if field.is_number}
        if Lifetime.UNRECORDED in lifetimes and lifetimes & {Lifetime.LASTING, Lifetime.DERIVED}:
            raise TypeError(f"the numbers of {cls.__name__} are undone together, so none can be unrecorded")
        fields = cls.fields.values()
        cls._initial = [(field.name, field.initial) for field in fields if field.initial is not None]
        cls._references = [(field.name, field.type) for field in fields if field.lifetime is Lifetime.REFERENCE]
        cls._growing = [(field.name, field.size, field) for field in fields if field.size]
        super().__init_subclass__()

    def __init__(self, room: Room | None = None, /, **given: Any) -> None:
        super().__init__(**given)
        for name, initial in self._initial:
            if name not in given:
                setattr(self, name, initial() if callable(initial) else initial)
        if self.nested:
            known = {type(value): value for value in given.values()}
            for name, kind in self.nested.items():
                if name not in given:
                    known[kind] = kind(**{own: known[referred] for own, referred in kind._references})
                    setattr(self, name, known[kind])
        if room is not None:
            self.grow(room)

    def grow(self, room: Room) -> None:
        """Make room in every array, also of the nested states. New entries are 0."""
        values = vars(self)
        for name, size, field in self._growing:
            length = size(room) * getattr(self, field.width) if field.width else size(room)
            if length > (old := len(values[name])):
                is_kept = old and field.lifetime is not Lifetime.SCRATCH and (not field.sparse or values[name].any())
                self.reserve(name, length, old if is_kept else 0, zeroed=field.zeroed)
        for name in self.nested:
            values[name].grow(room)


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
    return _copy(state, room, is_copied, {})


def _copy(source: AnyState, room: Room, is_copied: Callable[[Field], bool] | None, copies: dict[int, Any]) -> AnyState:
    """Not nested in `copy_of`: a recursive closure is a cycle, which would keep each copy until the collector ran."""
    target = copies[id(source)] = source.shallow_copy()
    for name in source.nested:
        setattr(target, name, _copy(getattr(source, name), room, is_copied, copies))
    for name, field in source.fields.items():
        is_copy = is_copied(field) if is_copied else field.lifetime is not _SCRATCH
        is_new = not is_copy and (field.summed or field.lifetime is _SCRATCH)
        if not field.is_array:
            if is_new or field.lifetime is _REFERENCE:
                setattr(target, name, field.type() if is_new else copies[id(getattr(source, name))])
        elif field.shared:
            setattr(target, name, getattr(source, name)[field.in_use(source, room)])
        elif is_copy or is_new:
            array, used = getattr(source, name), field.in_use(source, room) if is_copy else slice(0)
            target.allocate(name, len(array), zeroed=field.zeroed)
            if is_copy and (not field.sparse or np.count_nonzero(array[used])):
                as_bytes(getattr(target, name)[used])[:] = as_bytes(array[used])  # records are slow to assign
    return target
