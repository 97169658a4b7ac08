"""Dropping the slots, messages, potentials and tables that edits left behind. Ids do not move."""

from typing import Any

import numpy as np

from dyninf._jit import Callbacks, Ints, Records
from dyninf.fields import Per
from dyninf.model.arrays import ranges, starts_of
from dyninf.model.graph import NONE, Graph
from dyninf.model.potentials import lack_messages


class Compaction:
    """A plan that keeps the `slots` given, in that order, and the potentials of the `factors` given.

    Its methods return copies of records, which refer to the new places.
    """

    def __init__(self, graph: Graph, slots: Ints, factors: Records) -> None:
        self._graph, self._slots = graph, slots
        self._potentials = np.unique(factors["potential"][factors["potential"] != NONE])
        self._new_slots = np.full(graph.slot_count + 1, NONE)  # the extra entry maps NONE to itself
        self._new_slots[slots] = np.arange(len(slots))
        self._message_starts = starts_of(graph.slots["count"][slots])
        self._table_starts = starts_of(graph.potentials["entries"][self._potentials])
        self.kept = {Per.SLOT: slots, Per.MESSAGE: ranges(graph.slots["at"][slots], graph.slots["count"][slots])}

    def nodes(self, records: Records) -> Records:
        moved = records.copy()
        for name in ("first_slot", "first_link"):
            moved[name] = self._new_slots[records[name]]
        return moved

    def factors(self, records: Records) -> Records:
        moved, potentials = records.copy(), records["potential"]
        moved["first_slot"] = self._new_slots[np.where(records["order"] > 0, records["first_slot"], NONE)].clip(0)
        moved["potential"] = np.where(potentials == NONE, NONE, self._potentials.searchsorted(potentials))
        return moved

    def slots(self, records: Records, old_ids: Ints) -> Records:
        moved = records.copy()
        moved["at"], moved["next"] = self._message_starts[self._new_slots[old_ids]], self._new_slots[records["next"]]
        return moved

    def sizes(self, records: Records) -> Records:
        """Move records of the graph's sizes at earlier times. The slots must have been given in ascending order."""
        moved = records.copy()
        moved["slot_count"] = self._slots.searchsorted(records["slot_count"])
        moved["potential_count"] = self._potentials.searchsorted(records["potential_count"])
        moved["message_size"] = self._message_starts[moved["slot_count"]]
        moved["table_size"] = self._table_starts[moved["potential_count"]]
        return moved

    def fields(self) -> dict[str, Any]:
        """Return the new value of each field of the graph that changes."""
        graph = self._graph
        potentials = graph.potentials[self._potentials]
        tables = graph.tables[ranges(potentials["at"], potentials["entries"])]
        potentials["at"], compiled = self._table_starts[:-1], lack_messages(potentials["kind"])
        callbacks, potentials["callback"][compiled] = np.unique(potentials["callback"][compiled], return_inverse=True)
        return {
            "nodes": self.nodes(graph.nodes[: graph.node_count]),
            "factors": self.factors(graph.factors[: graph.factor_count]),
            "slots": self.slots(graph.slots[self._slots], self._slots),
            "slot_count": len(self._slots),
            "message_size": len(self.kept[Per.MESSAGE]),
            "potentials": potentials,
            "potential_count": len(potentials),
            "tables": tables,
            "table_size": len(tables),
            "callbacks": Callbacks(tuple(graph.callbacks.members[index] for index in callbacks)),
        }


def slots_in(factors: Records) -> Ints:
    return ranges(factors["first_slot"], factors["order"])


def in_factor_order(graph: Graph) -> Compaction:
    factors = graph.factors[: graph.factor_count]
    return Compaction(graph, slots_in(factors), factors)
