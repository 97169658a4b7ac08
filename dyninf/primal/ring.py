"""A first-in, first-out queue for kernels."""

from dyninf._jit import Ints32, Struct, inline


class Ring(Struct):
    """`items` must be longer than the queue ever gets. It is empty when `front` equals `back`."""

    items: Ints32
    front: int
    back: int


@inline
def put(ring: Ring, item: int) -> None:
    ring.items[ring.back] = item
    ring.back = ring.back + 1 if ring.back + 1 < len(ring.items) else 0


@inline
def take(ring: Ring) -> int:
    item = ring.items[ring.front]
    ring.front = ring.front + 1 if ring.front + 1 < len(ring.items) else 0
    return int(item)
