"""How a clip's frames are meant to be shown, which a video made from them must repeat."""

from dataclasses import dataclass
from fractions import Fraction

BT709, UNSPECIFIED, BT601 = 1, 2, 6  # the codes of ITU-T H.273, which FFmpeg uses


@dataclass(frozen=True)
class Display:
    rate: float = 25.0  # frames a second
    aspect: Fraction = Fraction(1)  # a pixel's width over its height
    primaries: int = BT709
    transfer: int = BT709


def usual_matrix(width: int, height: int) -> int:
    """The matrix between RGB and YUV that players assume where a video names none."""
    return BT709 if width >= 1280 or height > 576 else BT601
