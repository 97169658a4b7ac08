"""The public `Engine` and the one-shot calls: a thin front on the layers below."""

from dyninf.api.batches import solve_all
from dyninf.api.engine import Engine
from dyninf.api.fusing import fuse
from dyninf.api.one_shot import solve
