"""pgmpy's discrete networks as models. They are read through their attributes, so pgmpy is never imported."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Ints
from dyninf.model import Model, costs_from_probabilities


def _are_equal(first: Any, second: Any) -> bool:
    """Return whether they are plainly equal. Comparing with an array, or with pandas's NA, counts as unequal."""
    answer = first == second
    return isinstance(answer, bool | np.bool_) and bool(answer)


class NamedModel(Model):
    """A model whose node i is the variable `variables[i]`, and whose label j there is `states[variable][j]`."""

    variables: tuple[Hashable, ...]
    states: dict[Hashable, tuple[Hashable, ...]]
    _nodes: dict[Hashable, int]

    def encode(self, evidence: Mapping[Any, Any]) -> tuple[Ints, Ints]:
        """The nodes and labels of ``{variable: state}`` or of a DataFrame's row, as `clamp` and `forbid` take them.

        A missing value, such as NaN or None, leaves its variable out.
        """
        if not hasattr(evidence, "items") or hasattr(evidence, "columns"):
            kind = type(evidence).__name__
            raise TypeError(f"evidence must be a mapping or one row, such as frame.iloc[0], not of type {kind}")
        observed: dict[int, int] = {}
        for variable, state in evidence.items():
            label = self._label_of(variable, state)
            if label is not None and observed.setdefault(self._nodes[variable], label) != label:
                raise ValueError(f"the evidence gives {variable!r} two states")
        return np.array([*observed], np.int64), np.array([*observed.values()], np.int64)

    def _label_of(self, variable: Hashable, state: Any) -> int | None:
        if variable not in self.states:
            raise ValueError(f"the network has no variable {variable!r}")
        names = self.states[variable]
        if not isinstance(state, bool | np.bool_) or set(names) <= {False, True}:  # else True would pass for 1
            for label, name in enumerate(names):
                if name is state or _are_equal(name, state):
                    return label
        if state is None or not (_are_equal(state, state) or np.ndim(state)):
            return None
        raise ValueError(f"{variable!r} has no state {state!r}, only {names!r:.200}")

    def decode(self, labels: ArrayLike) -> dict[Hashable, Hashable]:
        """A labelling as ``{variable: state}``."""
        pairs = zip(self.variables, self._labelling("labels", labels).tolist(), strict=True)
        return {variable: self.states[variable][label] for variable, label in pairs}

    def __copy__(self) -> "NamedModel":
        return copy.deepcopy(self)


def from_pgmpy(network: Any, evidence: Mapping[Any, Any] | None = None) -> NamedModel:
    """A discrete Bayesian network, Markov network, factor graph or junction tree, clamped to ``{variable: state}``.

    The energy of a labelling is minus the logarithm of the product of the network's tables.
    """
    is_bayesian = hasattr(network, "cpds")
    factors = getattr(network, "cpds" if is_bayesian else "factors", None)
    if not isinstance(factors, list) or not all(hasattr(factor, "state_names") for factor in factors):
        raise TypeError(f"network must be a discrete network of pgmpy, not {network!r:.60}")
    states: dict[Hashable, tuple[Hashable, ...]] = {}
    tables = [np.empty(0)]
    for factor in factors:
        values = np.asarray(factor.values.cpu() if hasattr(factor.values, "cpu") else factor.values)
        for axis, variable in enumerate(factor.variables):
            own = list(factor.state_names.get(variable, range(values.shape[axis])))
            known = states.setdefault(variable, tuple(own))
            if set(own) != set(known) or len(known) != values.shape[axis]:
                raise ValueError(f"{variable!r} has the states {known!r:.100} in one table and {own!r:.100} in another")
            if tuple(own) != known:
                values = values.take([own.index(state) for state in known], axis)
        tables.append(values.ravel())
    described = {factor.variable for factor in factors} if is_bayesian else states
    variables = [node for node in network.nodes() if not hasattr(node, "state_names")]  # a factor graph lists both
    if hasattr(type(network), "clique_beliefs"):  # the nodes of a junction tree are tuples of variables
        variables = [variable for clique in variables for variable in clique]
    if missing := [variable for variable in variables if variable not in described]:
        raise ValueError(f"the network has no {'CPD' if is_bayesian else 'factor'} for {missing[0]!r}")
    nodes = {variable: node for node, variable in enumerate(dict.fromkeys([*variables, *states]))}
    model = NamedModel.from_tables(
        [len(states[variable]) for variable in nodes],
        [len(factor.variables) for factor in factors],
        [nodes[variable] for factor in factors for variable in factor.variables],
        costs_from_probabilities(np.concatenate(tables)),
    )
    model.variables, model.states, model._nodes = tuple(nodes), states, nodes
    model.clamp(*model.encode({} if evidence is None else evidence))
    return model
