"""What a solve returns. Its labels stay right through later edits without being copied each time."""

import functools
import threading
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Ints, Ints32, Records, entry, span
from dyninf.engine.state.core import relative_gap
from dyninf.model import checks
from dyninf.model.display import html_table
from dyninf.model.view import Selection
from dyninf.primal.incumbent import Incumbent

Status = Literal["optimal", "gap", "stalled", "time_limit", "cutoff", "infeasible", "interrupted"]
NO_WORK = dict.fromkeys(("forests", "sweeps", "cuts", "fusion", "search"), 0)

_TRACE = np.dtype([("seconds", float), ("messages", np.int64), ("energy", float), ("bound", float)])
_NO_NODES = np.empty(0, np.int64)
_VERSION_COST = 128  # labels that take as much memory as one version's Python objects

# Held while labels are published or read, so that a result can be read on another thread.
_publishing = threading.Lock()


class Progress(NamedTuple):
    """The state of a solve in progress. `seconds` and `messages` count from its start."""

    seconds: float
    messages: int
    energy: float
    bound: float

    @property
    def gap(self) -> float:
        return relative_gap(self.energy, self.bound)


class _Version:
    """One published labelling: an array, or else the way back to it from the next version.

    Versions point only at newer ones, so one that no result holds is simply freed.
    """

    __slots__ = ("array", "newer", "nodes", "old_labels")

    def __init__(self, array: Ints32) -> None:
        self.array, self.nodes, self.old_labels = array, array, array
        self.newer: _Version | None = None

    def read(self, selection: Ints | slice) -> Ints:
        with _publishing:
            if self.newer is not None:
                self._detach()
            return self.array[selection].astype(np.int64)

    def _detach(self) -> None:
        path, version = [], self
        while version.newer is not None:
            path.append(version)
            version = version.newer
        array = version.array.copy()
        for version in reversed(path):
            array[version.nodes] = version.old_labels
        self.array, self.newer = array, None


class LabelLog:
    """Publishes the incumbent, at a cost in proportion to what changed."""

    def __init__(self, published: ArrayLike = ()) -> None:
        self._latest = _Version(np.array(published, np.int32))
        self._published = len(self._latest.array)  # nodes
        self._chain_cost = 0

    def publish(self, incumbent: Incumbent, node_count: int) -> tuple[_Version, Ints]:
        """Return the current version, and the nodes whose label differs from the previous version's."""
        if not (count := incumbent.changes.count):
            return self._latest, _NO_NODES
        nodes, old_labels = np.empty(count, np.int64), np.empty(count, np.int32)
        with _publishing:
            previous = self._latest
            array = previous.array
            self._chain_cost += len(nodes) + _VERSION_COST
            # Ending the chain once it costs as much as a copy bounds what an old result holds on to.
            if chain_ends := self._chain_cost > node_count or len(array) < node_count:
                array = np.full(len(incumbent.labels), -1, np.int32)
                array[: self._published] = previous.array[: self._published]
                self._chain_cost = 0
            else:  # linked first, with no change yet, so that Ctrl-C cannot leave it wrong
                _list_changes(incumbent, array, nodes, old_labels)
                previous.nodes, previous.old_labels = nodes.copy(), old_labels
            self._latest = _Version(array)
            if not chain_ends:
                previous.newer = self._latest
            known, self._published = self._published, node_count
            return self._latest, nodes[: _apply_changes(incumbent, array, known, nodes)]

    def shrink(self, node_count: int) -> None:
        """Forget the nodes that a rollback removed, so that a new node with the same id counts as changed."""
        self._published = min(self._published, node_count)

    def published(self) -> Ints32:
        return self._latest.array[: self._published]


@entry
def _list_changes(incumbent: Incumbent, published: Ints32, nodes: Ints, old_labels: Ints32) -> None:
    """List the c changes in `nodes` (c,), and their labels from `published` (nodes,) in `old_labels` (c,)."""
    for index in range(incumbent.changes.count):
        nodes[index] = incumbent.changes.nodes[index]
        old_labels[index] = published[nodes[index]]


@entry
def _apply_changes(incumbent: Incumbent, published: Ints32, known: int, differing: Ints) -> int:
    """Update `published` (nodes,), list in `differing` (changes,) the nodes that differed, and return their count."""
    count = 0
    for node in span(incumbent.changes.nodes, 0, incumbent.changes.count):
        incumbent.changes.flags[node] = 0
        if node >= known or published[node] != incumbent.labels[node]:
            published[node], differing[count] = incumbent.labels[node], node
            count += 1
    incumbent.changes.count = 0
    return count


@dataclass(eq=False)
class Result:
    """A labelling, its energy, and a lower bound on every labelling's energy.

    `messages` and `seconds` are what this solve took.
    """

    status: Status
    energy: float
    bound: float
    messages: int
    seconds: float
    _shape: tuple[int, ...] = field(repr=False)
    _version: _Version = field(repr=False)
    _changed: Ints = field(repr=False)
    _trace: list[Progress] = field(repr=False)
    _work: dict[str, int] = field(repr=False)

    @property
    def gap(self) -> float:
        """``(energy - bound) / max(1, |energy|)``."""
        return relative_gap(self.energy, self.bound)

    @functools.cached_property
    def labels(self) -> Ints:
        """Every node's label, in the model's shape."""
        return self._version.read(slice(int(np.prod(self._shape)))).reshape(self._shape)

    def labels_at(self, nodes: Selection) -> Ints:
        """The labels of some nodes. For the latest result, this takes no time in proportion to the model."""
        return self._version.read(checks.as_selection("nodes", nodes, self._shape))

    @functools.cached_property
    def changed(self) -> Ints:
        """The ids, ascending, of the nodes relabelled since the previous result; all of them in the first."""
        return np.sort(self._changed)

    @functools.cached_property
    def trace(self) -> Records:
        """The course of the solve: a record array with fields seconds, messages, energy and bound."""
        return np.array(list(map(tuple, self._trace)), _TRACE).view(np.recarray)

    @property
    def work(self) -> dict[str, float]:
        """The share of the counted work that went to "forests", "sweeps", "cuts", "fusion" and "search"."""
        total = max(sum(self._work.values()), 1)
        return {method: work / total for method, work in self._work.items()}

    def __repr__(self) -> str:
        return f"<Result: {', '.join(f'{name} {value}' for name, value in self._figures().items())}>"

    def _repr_html_(self) -> str:
        labels = np.array2string(self.labels.reshape(-1), threshold=30, edgeitems=10)
        return html_table("Result", self._figures() | {"labels": labels})

    def _figures(self) -> dict[str, object]:
        return {
            "status": self.status,
            "energy": f"{self.energy:.10g}",
            "bound": f"{self.bound:.10g}",
            "gap": f"{self.gap:.2g}",
            "messages": f"{self.messages:,}",
            "seconds": f"{self.seconds:.3g}",
        }

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_version": _Version(self._version.read(slice(None)).astype(np.int32))}
