"""The public instances, against their reference table and a plain reading of the format."""

import csv
import gzip
import lzma

import numpy as np
import pytest

import dyninf
from dyninf.io.source import Source
from dyninf.io.uai import read_tables
from tests.io.samples import naive_tables

ODDITIES = [
    "bayes/water.uai",
    "grids/grid20x20.f10.uai",
    "linkage/Pedigree_12.uai",
    "object_detection/deer_rescaled_0034.K10.F100.model.uai.xz",
    "other/sat-grid-pbl-0010.cnf.uai",
    "protein_design/1aho.LG.xz",
    "protein_protein/didNotconverge5.uai.xz",
    "protein_side_chain/pdb2erl.uai.gz",
]


@pytest.mark.parametrize("name", ODDITIES)
def test_every_entry_matches_a_plain_reading(data, name):
    path, logarithmic = data / "uai" / name, ".LG" in name
    with {".xz": lzma.open, ".gz": gzip.open}.get(path.suffix, open)(path, "rt") as stream:
        counts, factors = naive_tables(stream.read())
    entries = np.concatenate([table.ravel() for _, table in factors])
    with np.errstate(divide="ignore"):
        costs = -entries if logarithmic else -np.log(entries)
    tables = read_tables(Source(path), logarithmic)
    assert tables.label_counts.tolist() == counts
    assert tables.orders.tolist() == [len(scope) for scope, _ in factors]
    assert tables.scope_nodes.tolist() == [node for scope, _ in factors for node in scope]
    np.testing.assert_allclose(tables.costs, costs, rtol=5e-16, atol=3e-16)


def test_sizes_match_the_reference(data):
    with (data / "uai" / "reference.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if (data / "uai" / row["file"]).stat().st_size < 200_000]
    assert rows
    for row in rows:
        evidence = data / "uai" / row["evidence"] if row["evidence"] else None
        model = dyninf.read(data / "uai" / row["file"], evidence=evidence)
        assert (model.n_nodes, max(model.label_counts)) == (int(row["variables"]), int(row["max_labels"])), row["file"]
