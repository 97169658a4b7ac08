"""The frames of a video file, upright and in RGB."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyninf.video.display import BT709, UNSPECIFIED, Display, usual_matrix
from dyninf.video.needs import ReadError, extra

_TS_PACKET_SIZES = (188, 192, 204)
_GIF_PADDING = 64  # bytes that may follow the closing mark


class Video:
    """A video's frames, which can be read any number of times. Damage raises `ReadError` once it is reached."""

    def __init__(self, path: Path) -> None:
        self.path, self._av = path, extra("av")
        with self._open() as container:
            stream = self._stream(container)
            self.length: int | None = stream.frames or None  # as far as the header knows
            if _is_mp4(container):
                self.length = sum(not entry.is_discard for entry in stream.index_entries) or None
            first = next(self._frames(container), None)
            if first is None:
                raise ReadError(f"{path} has no frames")
            self.bits: int = first.format.components[0].bits
            aspect = Fraction(stream.sample_aspect_ratio or 1)
            self.display = Display(
                _rate(stream),
                1 / aspect if _axes(first)[0] else aspect,
                *(BT709 if code in (0, UNSPECIFIED) else code for code in (first.color_primaries, first.color_trc)),
            )

    def __iter__(self) -> Iterator[NDArray[Any]]:
        with self._open() as container:
            for frame in self._frames(container):
                if frame.colorspace == UNSPECIFIED:
                    frame.colorspace = usual_matrix(frame.width, frame.height)
                pixels = frame.to_ndarray(format="rgb48le" if self.bits > 8 else "rgb24")
                swapped, down, across = _axes(frame)
                yield np.ascontiguousarray((pixels.swapaxes(0, 1) if swapped else pixels)[::down, ::across])

    def _open(self) -> Any:
        try:  # without the absolute path, "12:30.mp4" names a protocol
            return self._av.open(str(self.path.absolute()))
        except self._av.FFmpegError as error:
            raise ReadError(f"{self.path} cannot be read as a video: {error.strerror}") from error

    def _stream(self, container: Any) -> Any:
        """Return the first video track that is more than a cover picture, such as an animated AVIF starts with."""
        if not container.streams.video:
            raise ReadError(f"{self.path} has no video")
        flags = self._av.stream.Disposition
        stream = min(container.streams.video, key=lambda one: one.frames == 1 or flags.attached_pic in one.disposition)
        if flags.dependent in stream.disposition:
            raise ReadError(f"{self.path} is a picture in tiles, which cannot be read: convert it to PNG or JPEG")
        return stream

    def _frames(self, container: Any) -> Iterator[Any]:
        """Yield the frames. Most formats just end where they were cut, so the end is compared with the header."""
        stream = self._stream(container)
        packets, reached, broken, frame = 0, 0.0, False, None
        try:
            for packet in container.demux():
                ours = packet.stream.index == stream.index
                if broken := ours and packet.is_corrupt:
                    yield from stream.decode(None)
                    break
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None and (ours or not stream.frames):
                    reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
                if ours:
                    packets += packet.size > 0
                    for frame in packet.decode():
                        yield frame
        except self._av.FFmpegError as error:
            raise ReadError(f"{self.path} is damaged: {error.strerror}") from error
        if broken or (frame and frame.is_corrupt) or self._ends_early(container, stream, packets, reached):
            raise ReadError(f"{self.path} is cut short or damaged at {reached:.1f} s")

    def _ends_early(self, container: Any, stream: Any, packets: int, reached: float) -> bool:
        if _is_mp4(container):  # its count of frames includes those that an edit list leaves out
            return packets < len(stream.index_entries)
        if container.format.name == "mpegts":  # it states no length, but comes in packets of one size
            return all(self.path.stat().st_size % size for size in _TS_PACKET_SIZES)
        if container.format.name == "gif":  # it states none either, but has a closing mark
            return b"\0;" not in self.path.read_bytes()[-_GIF_PADDING:]
        if stream.frames:  # an AVI counts the frames that its recorder dropped, too
            return bool(max(packets, reached * _rate(stream) + 0.5) < stream.frames)
        return bool(reached + max(2 / _rate(stream), 0.25) < (container.duration or 0) / 1e6)


def _is_mp4(container: Any) -> bool:
    return "mp4" in container.format.name.split(",")


def _rate(stream: Any) -> float:
    return float(stream.average_rate or Display.rate)


def _axes(frame: Any) -> tuple[bool, int, int]:
    """Return whether rows and columns change places on the screen, and then the direction of each.

    The display matrix takes (x, y) to (ax + cy, bx + dy). `frame.rotation` leaves out whether it mirrors.
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    swapped = abs(b) + abs(c) > abs(a) + abs(d)
    down, across = (b, c) if swapped else (d, a)
    return swapped, -1 if down < 0 else 1, -1 if across < 0 else 1
