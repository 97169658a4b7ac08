"""A first-in, first-out queue for kernels."""

from dyninf._jit import Ints32, Struct, inline


class Fifo(Struct):
    """`items` must be longer than the queue ever gets. It is empty when `front` equals `back`."""

    items: Ints32
    front: int
    back: int


@inline
def put(fifo: Fifo, item: int) -> None:
    fifo.items[fifo.back] = item
    fifo.back = fifo.back + 1 if fifo.back + 1 < len(fifo.items) else 0


@inline
def take(fifo: Fifo) -> int:
    item = fifo.items[fifo.front]
    fifo.front = fifo.front + 1 if fifo.front + 1 < len(fifo.items) else 0
    return int(item)
