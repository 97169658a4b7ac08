"""Proofs of optimality: branch and bound on a private, shrinking copy of the costs."""
