"""Minimum cuts: the max-flow, the cut that keeps its flow through edits, QPBO and its reductions."""
