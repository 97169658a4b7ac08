"""From a model to the arrays of an OpenGM file."""

from collections import defaultdict

import numpy as np

from dyninf._jit import Ints, Row
from dyninf.io import dense
from dyninf.io.opengm.functions import EXPLICIT, PAIRWISE, POTTS_2, POTTS_N, TRUNCATED_ABSOLUTE, TRUNCATED_SQUARED
from dyninf.model import Model
from dyninf.model.potentials import lack_messages
from dyninf.model.potentials.potts import POTTS
from dyninf.model.potentials.truncated import LINEAR, QUADRATIC

_FLOAT64 = 1  # the header's code for the type of the values


def _distinct(keys: Row) -> tuple[Ints, Ints]:
    """Return the distinct rows, and which of them each row equals, several times quicker than `np.unique`."""
    order = np.lexsort(keys.T)
    is_new = np.r_[True, np.diff(keys[order], axis=0).any(axis=1)]
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.cumsum(is_new) - 1
    return order[is_new], numbers


def _types_of(records: Row) -> Ints:
    kinds, orders = records["kind"], records["order"]
    is_potts = kinds == POTTS.number
    cases = [kinds == LINEAR.number, kinds == QUADRATIC.number, is_potts & (orders == 2), is_potts & (orders > 2)]
    return np.select(cases, [TRUNCATED_ABSOLUTE, TRUNCATED_SQUARED, POTTS_2, POTTS_N], EXPLICIT)


def datasets_of(model: Model) -> dict[str, Row]:
    """A function is stored once for all the factors that agree in potential, weight and shape."""
    graph, counts, factors = model._graph, model.label_counts, model.factors
    types, orders = _types_of(graph.factors[factors]), graph.factors["order"][factors]
    listed = np.union1d([EXPLICIT], types).tolist()
    nodes, ones = np.arange(len(counts)), np.ones_like(counts)
    rows = [np.column_stack([nodes, listed.index(EXPLICIT) * ones, ones, nodes]).ravel()]
    stored = dict.fromkeys(listed, 0) | {EXPLICIT: len(counts)}
    indices: dict[int, list[Row]] = defaultdict(list, {EXPLICIT: [np.column_stack([ones, counts]).ravel()]})
    values: dict[int, list[Row]] = defaultdict(list, {EXPLICIT: [dense.constrained_unaries(model)]})
    owners = [np.full(4 * len(counts), -1)]
    for group in np.unique(orders + 1j * types).tolist():
        order, type_id = int(group.real), int(group.imag)
        ids = factors[(orders == order) & (types == type_id)]
        records, scopes = graph.factors[ids], np.reshape(model.scopes(ids), (len(ids), order))
        ascending, caps = np.sort(scopes), graph.potentials["cap"][records["potential"]]
        identity = [caps]
        if type_id == EXPLICIT:
            identity = [np.where(lack_messages(records["kind"]), -1 - ids, records["potential"]), np.argsort(scopes)]
        first, numbers = _distinct(np.column_stack([*identity, records["weight"], counts[ascending]]))
        lead = np.full((len(ids), 3), [stored[type_id], listed.index(type_id), order])
        lead[:, 0] += numbers
        rows.append(np.hstack([lead, ascending]).ravel())
        owners.append(np.repeat(ids, order + 3))
        stored[type_id] += len(first)
        shapes = counts[ascending[first]]
        indices[type_id].append((shapes if type_id in PAIRWISE else np.insert(shapes, 0, order, axis=1)).ravel())
        if type_id == EXPLICIT:
            sizes = dense.table_sizes(model, ids[first], "no file can hold such a Compiled potential")
            values[type_id] += [costs for costs, _ in dense.tables(model, ids[first], sizes, ascending[first, ::-1])]
        else:
            parameters = 0 * caps if type_id in (POTTS_2, POTTS_N) else caps
            values[type_id].append(np.column_stack([parameters, records["weight"]])[first].ravel())
    header = [2, 0, len(counts), len(counts) + len(factors), len(listed), *np.ravel(list(stored.items())), _FLOAT64]
    datasets = {"header": np.array(header), "numbers-of-states": counts}
    if len(counts) + len(factors):
        datasets["factors"] = np.concatenate(rows)[np.argsort(np.concatenate(owners), kind="stable")]
    for type_id in filter(stored.get, listed):
        datasets[f"function-id-{type_id}/indices"] = np.concatenate(indices[type_id])
        datasets[f"function-id-{type_id}/values"] = costs = np.concatenate(values[type_id])
        dense.check_range(costs)
    return datasets
