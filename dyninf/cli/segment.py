"""Segment a video, a folder of frames or a picture."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dyninf.cli import segment_sources
from dyninf.cli.common import (
    INTERRUPTED,
    SUCCEEDED,
    CommandError,
    MisuseError,
    as_rows,
    non_negative,
    positive_count,
    stopping_on_interrupt,
)
from dyninf.cli.segment_outputs import writers_for
from dyninf.video import Segmenter
from dyninf.video.reading import Clip
from dyninf.video.writing import heatmap, overlay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", type=Path, help="a video, a folder of frames, or a picture with one page or many")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--scribbles", metavar="IMAGE", type=Path, help="strokes for the first frame, one colour to a label")
    source("--colours", "--colors", metavar="K", type=positive_count, help="split the frames into K colours")
    source("--scores", metavar="PATH", type=Path, help="class scores: a .npy or .npz file, or a folder of them")
    source("--moving", action="store_true", help="cut out what moves in front of a fixed camera")
    add("--scores-are", choices=("probabilities", "logits", "costs"), help="default: probabilities")
    add("--keep-scribbles", action="store_true", help="hold the scribbled pixels in every frame, not only the first")
    add("-o", "--output", metavar="PATH", type=Path, help="the overlay: a video, a picture or a folder")
    add("--masks", metavar="PATH", type=Path, help="a folder of indexed PNGs, or a .png for one picture")
    add("--heatmap", metavar="PATH", type=Path, help="the work done at each pixel: a video, a picture or a folder")
    add("--overwrite", action="store_true", help="also replace pictures and videos that this command did not write")
    add("--smoothness", metavar="COST", type=non_negative, default=2.0, help="price of a boundary (default: 2)")
    add("--temporal", metavar="COST", type=non_negative, default=0.0, help="price of a change of label (default: 0)")
    add("--budget", metavar="SECONDS", type=non_negative, help="time for each frame (default: no limit)")
    add("--frames", metavar="N", type=positive_count, help="stop after N frames")


def run(arguments: argparse.Namespace) -> int:
    if arguments.scores_are and not arguments.scores:
        raise MisuseError("--scores-are needs --scores")
    if arguments.keep_scribbles and not arguments.scribbles:
        raise MisuseError("--keep-scribbles needs --scribbles")
    clip = Clip(arguments.input, ignore=[arguments.scribbles] if arguments.scribbles else [], limit=arguments.frames)
    writers = writers_for(arguments, clip)
    segmenter = Segmenter(
        smoothness=arguments.smoothness,
        temporal=arguments.temporal,
        budget=arguments.budget,
        colours=arguments.colours,
        hold=arguments.keep_scribbles,
    )
    source = segment_sources.choose(arguments, clip, segmenter)
    total = min(filter(None, (clip.length, arguments.frames)), default=None)
    done, worst_gap, interrupted = 0, 0.0, False
    finished: list[float] = []  # when the first frame was, which may have had to compile, and the latest
    try:
        with contextlib.ExitStack() as stack:
            should_stop = stack.enter_context(stopping_on_interrupt())
            for writer in writers.values():
                stack.callback(writer.close)
            show = stack.enter_context(_progress_bar(total))
            for frame in clip:
                step = segmenter.segment(frame, **source.evidence(done, frame))
                name = clip.name(done)
                if "overlay" in writers:
                    writers["overlay"].write(name, overlay(clip.shown(frame), step.mask, source.colours))
                if "masks" in writers:
                    writers["masks"].write_mask(name, step.mask, source.colours)
                if "heatmap" in writers:
                    writers["heatmap"].write(name, heatmap(segmenter.messages()))
                done, worst_gap = done + 1, max(worst_gap, step.gap)
                finished[1:] = [time.perf_counter()]
                show(_speed(done, finished))
                if (interrupted := should_stop(None)) or done == arguments.frames:
                    break
            else:
                source.finish(done)
    except KeyboardInterrupt:
        interrupted = True
    except OSError:
        done = 0  # an output may not have been written, so the summary must not list it
        raise
    except ValueError as error:
        if not done:
            raise
        raise CommandError(f"{error}; {_kept(done)}") from error
    finally:
        if done:
            rows = {"frames": done, "speed": _speed(done, finished), "gap": f"{worst_gap:.3g} at most", **source.legend}
            rows |= {kind: writer.path for kind, writer in writers.items()}
            print(as_rows({name: value for name, value in rows.items() if value}))
    if interrupted:
        print(f"dyninf: interrupted; {_kept(done)}", file=sys.stderr)
    return INTERRUPTED if interrupted else SUCCEEDED


def _kept(done: int) -> str:
    return f"kept {done} {'frame' if done == 1 else 'frames'}"


def _speed(done: int, finished: list[float]) -> str:
    return f"{(done - 1) / (finished[-1] - finished[0]):.1f} frames a second" if done > 1 else ""


@contextlib.contextmanager
def _progress_bar(total: int | None) -> Iterator[Callable[[str], None]]:
    """Yield a function to call after each frame. It draws on stderr, if that is a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.description}",
        progress.TimeRemainingColumn(),
    )
    bar = progress.Progress(*columns, console=console, transient=True)
    with bar if console.is_terminal else contextlib.nullcontext():  # even disabled, an older Rich prints a line
        task = bar.add_task("", total=total)
        yield lambda speed: bar.update(task, advance=1, description=speed)
