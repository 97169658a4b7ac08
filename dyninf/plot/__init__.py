"""Pictures of results and engines. Each call draws on `ax`, or on a new pyplot figure, and returns the axes."""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ModuleNotFoundError("plots need matplotlib (the extra 'plot'): pip install matplotlib", name="matplotlib")

from dyninf.plot.course import trace
from dyninf.plot.forests import forest, score_against_gain
from dyninf.plot.maps import gaps, labels, messages

__all__ = ["forest", "gaps", "labels", "messages", "score_against_gain", "trace"]
