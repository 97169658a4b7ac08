"""Where `dyninf segment` writes: overlays, masks and heatmaps."""

import argparse
from pathlib import Path

from dyninf.cli.common import CommandError, refuse_overwriting
from dyninf.video.reading import Clip
from dyninf.video.writing import Writer, is_folder


def writers_for(arguments: argparse.Namespace, clip: Clip) -> dict[str, Writer]:
    """Every output, checked before any is touched."""
    asked = {"overlay": arguments.output, "masks": arguments.masks, "heatmap": arguments.heatmap}
    paths: dict[str, Path] = {kind: path for kind, path in asked.items() if path}
    single = len(clip.pictures) == 1 or arguments.frames == 1
    if not paths:
        paths["overlay"] = Path(f"{clip.path.resolve().stem}-segmented.{'png' if single else 'mp4'}")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise CommandError("two outputs have the same name")
    folders = {path.resolve() for path in paths.values() if is_folder(path)}
    for path in paths.values():
        if path.suffix.lower() == ".png" and path.resolve().parent in folders:
            raise CommandError(f"{path} is inside another output, whose frames could overwrite it")
    inputs = [path for path in (clip.path, *clip.pictures, arguments.scribbles, arguments.scores) if path]
    writers = {kind: Writer(path, clip.rate) for kind, path in paths.items()}
    for kind, path in paths.items():
        if not path.parent.is_dir():
            raise CommandError(f"there is no folder {path.parent}")
        refuse_overwriting(path, *map(str, inputs))
        if is_folder(path):
            _check_folder(path, clip, inputs)
        elif kind == "masks" and not (single and path.suffix.lower() == ".png"):
            raise CommandError(f"--masks takes a folder, or a .png for one picture, not {path}")
        elif not (single or writers[kind].is_video):
            raise CommandError(f"{path} holds one picture: name a video or a folder, or add --frames 1")
    return writers


def _check_folder(folder: Path, clip: Clip, inputs: list[Path]) -> None:
    if folder.is_file():
        raise CommandError(f"{folder} is a file, not a folder")
    if len({picture.stem for picture in clip.pictures}) < len(clip.pictures):
        raise CommandError(f"two frames in {clip.path} differ only in their suffix, and would share a name in {folder}")
    for path in inputs:
        if path.suffix.lower() == ".png" and folder.resolve() in (path.parent.resolve(), path.resolve().parent):
            raise CommandError(f"{folder} holds the input {path.name}: choose another folder for the result")
