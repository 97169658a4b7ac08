"""A small model file, and a plain reading of the format to compare with."""

import math

import numpy as np

CLEAN = """MARKOV
4
2 3 1 2
5
1 1
2 1 0
2 0 1
0
3 3 2 0
3
0.5 2 0.125
6
1 2 3 4 0 6
6
0.1 0.2 0.3 0.4 0.5 0.6
1
7
4
10 20 30 40
"""


def naive_tables(text):
    """Label counts, and (scope, entries) of each factor."""
    tokens = iter(text.split()[1:])

    def counted(kind):
        return [kind(next(tokens)) for _ in range(int(next(tokens)))]

    counts = counted(int)
    scopes = [counted(int) for _ in range(int(next(tokens)))]
    return counts, [(scope, np.reshape(counted(float), [counts[node] for node in scope])) for scope in scopes]


def naive_energy(tables, labels, logarithmic=False):
    entries = [float(table[tuple(labels[node] for node in scope)]) for scope, table in tables]
    if min(entries, default=1) <= (-1e300 if logarithmic else 0):
        return math.inf
    return -math.fsum(entry if logarithmic else math.log(entry) for entry in entries)


def saved(folder, name, contents):
    path = folder / name
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path
