"""Segmenting a stream of frames, each starting from the work done on the one before."""

from dyninf.video.segmenter import Segmenter, Step

__all__ = ["Segmenter", "Step"]
