"""Fusion moves on their own: any generator of proposals with any operator (Kappes, Beier and Schnörr, 2014)."""

from dyninf.fusion.forest import Forest
from dyninf.fusion.generator import Generator
from dyninf.fusion.inference import MPLP, TRWS, History, LoopyBP, Roundings, SequentialBP
from dyninf.fusion.loop import Outcome, run
from dyninf.fusion.simple import BlurredMarginals, BlurredUniform, Expansion, LocalMarginals, Swap, Uniform

__all__ = [
    "MPLP",
    "TRWS",
    "BlurredMarginals",
    "BlurredUniform",
    "Expansion",
    "Forest",
    "Generator",
    "History",
    "LocalMarginals",
    "LoopyBP",
    "Outcome",
    "Roundings",
    "SequentialBP",
    "Swap",
    "Uniform",
    "run",
]
