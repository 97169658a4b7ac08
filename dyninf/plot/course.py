"""Energy and bound in the course of a solve."""

import numpy as np
from matplotlib.axes import Axes

import dyninf
from dyninf.model import checks
from dyninf.plot.canvas import axes, note, require


def trace(result: dyninf.Result, *, x: str = "seconds", ax: Axes | None = None) -> Axes:
    """Energy and bound against "seconds" or "messages". Infinite values are left out."""
    require("result", result, dyninf.Result)
    checks.check_choice("x", x, ("seconds", "messages"))
    ax, course = axes(ax), result.trace
    for name in ("energy", "bound"):
        values = np.where(np.isfinite(course[name]), course[name], np.nan)
        ax.step(course[x], values, ".-", where="post", label=f"{name} {getattr(result, name):.8g}")
    if not (np.isfinite(course["energy"]) | np.isfinite(course["bound"])).any():
        note(ax, "no finite energy or bound")
    ax.set(xlabel=x, ylabel="energy", title=f"Energy and bound: {result.status}")
    ax.locator_params(axis="x", nbins=5)
    ax.legend()
    return ax
