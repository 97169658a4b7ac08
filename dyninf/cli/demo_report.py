"""The demo's table and picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table

from dyninf import plot
from dyninf.cli import pictures
from dyninf.cli.demo_story import Story

_OUTLINE = "cyan"


def print_table(story: Story) -> None:
    height, width, _ = story.photograph.shape
    table = Table(
        title=f"A {height} x {width} photograph in {len(story.palette)} colours", box=box.SIMPLE_HEAD, pad_edge=False
    )
    table.add_column("step", no_wrap=True)
    for heading in ("pixels", "ms", "messages", "speed-up", "gap"):
        table.add_column(heading, justify="right", no_wrap=True)
    for step in (story.cold, *story.edits):
        table.add_row(
            step.name,
            f"{step.region.sum():,}",
            f"{1000 * step.seconds:,.2f}",
            f"{step.result.messages:,}",
            f"{story.cold.seconds / step.seconds:,.0f}x",
            f"{step.result.gap:.1e}",
        )
    Console().print(table)


def save_picture(story: Story, path: Path) -> None:
    figure = Figure(figsize=(12.6, 8.6), dpi=110, layout="constrained")
    (source, before), (heatmap, after) = panels = figure.subplots(2, 2)
    colours = story.palette / 255
    source.imshow(story.photograph / 255)
    source.set_title("Photograph")
    plot.labels(story.cold.result, colours=colours, ax=before)
    before.set_title(f"Before: cold solve, {1000 * story.cold.seconds:,.0f} ms")
    plot.labels(story.edits[-1].result, colours=colours, ax=after)
    after.set_title(
        f"After: {len(story.edits)} edits, {1000 * sum(edit.seconds for edit in story.edits):,.1f} ms in all"
    )
    plot.messages(story.messages, ax=heatmap)
    heatmap.set_title(f"Messages sent for the edits: {np.mean(story.messages == 0):.1%} of the pixels sent none")
    for edit in story.edits:
        rows, columns = np.nonzero(edit.region)
        for panel in (before, after):
            panel.contour(edit.region, levels=[0.5], colors=_OUTLINE, linewidths=0.6)
        for panel in (after, heatmap):
            panel.text(
                columns.mean(),
                rows.min() - 14,
                edit.name,
                color="white",
                ha="center",
                bbox={"facecolor": "black", "alpha": 0.6, "edgecolor": "none", "pad": 2},
            )
    for panel in panels.flat:
        panel.set_axis_off()
    pictures.save(figure, path)
