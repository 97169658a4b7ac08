"""Where `dyninf segment` writes: overlays, masks and heatmaps."""

import argparse
from pathlib import Path

from dyninf.cli.common import CommandError, refuse_overwriting
from dyninf.io.existing import refuse_replacing
from dyninf.video.display import Display
from dyninf.video.reading import Clip
from dyninf.video.score_files import score_files
from dyninf.video.signature import is_signed
from dyninf.video.writing import Writer, is_folder


def writers_for(arguments: argparse.Namespace, clip: Clip) -> dict[str, Writer]:
    """Return a writer for each output, having checked them all before any is touched."""
    asked = {"overlay": arguments.output, "masks": arguments.masks, "heatmap": arguments.heatmap}
    paths: dict[str, Path] = {kind: path for kind, path in asked.items() if path}
    single = len(clip.names) == 1 or arguments.frames == 1
    if not paths:
        source = clip.path.resolve()
        paths["overlay"] = Path(
            f"{source.name if source.is_dir() else source.stem}-segmented.{'png' if single else 'mp4'}"
        )
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise CommandError("two outputs have the same name")
    folders = {path.resolve() for path in paths.values() if is_folder(path)}
    for path in paths.values():
        if path.suffix.lower() == ".png" and path.resolve().parent in folders:
            raise CommandError(f"{path} is inside another output, whose frames could overwrite it")
    inputs = [path for path in (clip.path, *clip.pictures, arguments.scribbles, arguments.scores) if path]
    inputs += score_files(arguments.scores) if arguments.scores else []
    plain = Display(clip.display.rate, clip.display.aspect)  # a heatmap has none of the clip's colours
    writers = {kind: Writer(path, clip.display if kind == "overlay" else plain) for kind, path in paths.items()}
    for kind, path in paths.items():
        if not path.parent.is_dir():
            raise CommandError(f"there is no folder {path.parent}")
        refuse_overwriting(path, *map(str, inputs))
        refuse_replacing(path)
        if is_folder(path):
            _check_folder(path, clip, inputs)
        elif kind == "masks" and not (single and path.suffix.lower() == ".png"):
            raise CommandError(f"--masks takes a folder, or a .png for one picture, not {path}")
        elif not (single or writers[kind].is_video):
            raise CommandError(f"{path} holds one picture: name a video or a folder, or add --frames 1")
        if not arguments.overwrite:
            _refuse_users_files(path, clip)
    return writers


def _refuse_users_files(output: Path, clip: Clip) -> None:
    """Refuse to replace a file that this command did not write, such as a clip named by the slip `-o *.mp4`."""
    paths = [output]
    if is_folder(output):
        paths = [output / f"{name}.png" for name in clip.possible_names(path.stem for path in output.glob("*"))]
    for path in paths:
        if path.is_file() and path.stat().st_size and not is_signed(path):
            raise CommandError(f"{path} is not tagged as dyninf's output: choose another name, or add --overwrite")


def _check_folder(folder: Path, clip: Clip, inputs: list[Path]) -> None:
    if folder.is_file():
        raise CommandError(f"{folder} is a file, not a folder")
    if len(set(clip.names)) < len(clip.names):
        raise CommandError(f"two frames in {clip.path} differ only in their suffix, and would share a name in {folder}")
    for path in inputs:
        if path.suffix.lower() == ".png" and folder.resolve() in (path.parent.resolve(), path.resolve().parent):
            raise CommandError(f"{folder} holds the input {path.name}: choose another folder for the result")
    # A link gives an input another name. Only files with the same inode can be the same, and there may be many.
    by_inode = {path.stat().st_ino: str(path) for path in inputs if path.exists()}
    for older in filter(Path.exists, folder.glob("*.png")):
        refuse_overwriting(older, by_inode.get(older.stat().st_ino))
        refuse_replacing(older)
