"""A tag in the metadata of our pictures and videos, which tells them from the user's own."""

import contextlib
import warnings
from pathlib import Path

from dyninf.video.needs import extra
from dyninf.video.pages import PICTURES

_SIGNATURE = "dyninf segment"
_SOFTWARE = 305  # the EXIF tag, in which an editor puts its own name
VIDEO_TAGS = {"comment": _SIGNATURE}  # FFmpeg keeps "encoder" for itself


def picture_tags() -> bytes:
    """Return the tag as EXIF, for which BMP and PNM have no room."""
    exif = extra("PIL.Image").Exif()
    exif[_SOFTWARE] = _SIGNATURE
    return bytes(exif.tobytes())


def is_signed(path: Path) -> bool:
    """Return whether the file has the tag. One that cannot be read has not, whatever error or warning it gives."""
    is_picture = path.suffix.lower() in PICTURES
    library = extra("PIL.Image" if is_picture else "av")
    with (
        contextlib.suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        library.open(str(path.absolute())) as opened,
    ):
        if is_picture:
            return bool(opened.getexif().get(_SOFTWARE) == _SIGNATURE)
        return VIDEO_TAGS.items() <= {key.lower(): text for key, text in opened.metadata.items()}.items()
    return False
