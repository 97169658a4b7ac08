"""The largest inputs accepted. Each is far above real use, and keeps the kernels' arithmetic safe."""

MAX_NODES = 2**28
MAX_FACTORS = 2**28
MAX_SLOTS = 2**31 - 1  # (factor, node) pairs in a model: they are numbered in 32 bits
MAX_LABELS = 2**20  # of one node
MAX_ORDER = 1024
MAX_TABLE_SIZE = 2**28  # entries of one table
MAX_COST = 1e100  # size of a finite cost or weight: products and sums of them must not overflow
