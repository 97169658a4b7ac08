"""The values that a page of a picture holds, where Pillow's modes would lose their sign or their depth."""

import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BITS, _PHOTOMETRIC, _PLANAR, _SAMPLE_FORMAT = 258, 262, 284, 339  # TIFF tags
_WHITE_IS_ZERO, _SEPARATE_PLANES, _SIGNED = 0, 2, 2
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def pixels_of(picture: Any) -> NDArray[Any]:
    """Return the page as grey, RGB or RGBA of uint8, or as grey of the file's own type."""
    tags = getattr(picture, "tag_v2", {})
    signed = _SIGNED in tags.get(_SAMPLE_FORMAT, ())
    if picture.mode == "F" or picture.mode.startswith("I"):
        # libtiff hands over native byte order, which Pillow before 13.1 swaps again for these types.
        picture.tile = [
            tile._replace(args=(re.sub(r"B(?=[SF])", "N", tile.args[0]), *tile.args[1:]))
            if tile.codec_name == "libtiff"
            else tile
            for tile in picture.tile
        ]
        pixels = np.asarray(picture)
        if picture.mode != "F" and not signed:  # Pillow has only int32 for both of these
            pixels = pixels.astype(np.uint32 if 32 in tags.get(_BITS, ()) else np.uint16)
        if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:  # Pillow inverts only up to 8 bits
            return -pixels if picture.mode == "F" else ~pixels
        return pixels
    if picture.has_transparency_data:
        return np.asarray(picture.convert("RGBA"))
    pixels = np.asarray(picture if picture.mode == "L" else picture.convert("RGB"))
    return pixels.view(np.int8) if signed else pixels


def is_deep_colour(picture: Any) -> bool:
    """Return whether a page that is not loaded yet has several channels of more than 8 bits."""
    if picture.mode not in ("RGB", "RGBA", "CMYK") or not picture.tile:
        return False
    tile = picture.tile[0]
    if picture.format == "TIFF":
        return 16 in picture.tag_v2[_BITS]
    if picture.format == "PNG":
        return ";16" in tile.args
    return bool(tile.codec_name == "ppm" and tile.args[-1] > 255)


def deep_colour(picture: Any, second: Any) -> NDArray[np.uint16]:
    """Return 16-bit colour. Pillow keeps only high bytes, so `second`, the same page, is read byte-swapped."""
    if picture.format == "TIFF" and picture.tag_v2.get(_PLANAR) == _SEPARATE_PLANES:
        raise ValueError("it has 16-bit colour in separate planes: save it with the channels interleaved")
    if picture.format == "PPM":
        picture.tile = second.tile = [picture.tile[0]._replace(codec_name="raw", args="RGB;16B")]
    grey_and_alpha = picture.tile[0].args == "LA;16B"
    second.tile = [tile._replace(args="RGBA" if grey_and_alpha else _swapped(tile.args)) for tile in second.tile]
    low = np.asarray(second)[..., [1, 1, 1, 3] if grey_and_alpha else slice(None)]
    pixels = np.asarray(picture).astype(np.uint16) << 8 | low
    if picture.mode == "CMYK":
        pixels = ~pixels[..., :3] * (~pixels[..., 3:] / 65535)
    return np.asarray(pixels, np.uint16)


def _swapped(arguments: Any) -> Any:
    """Return a decoder's arguments with the other byte order. They are its raw mode, or start with it."""
    if isinstance(arguments, str):
        return re.sub(r"(?<=;16)[BLN]", lambda order: _OTHER_ORDER[order[0]], arguments)
    return (_swapped(arguments[0]), *arguments[1:])
