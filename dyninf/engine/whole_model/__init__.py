"""Solvers that take the whole model at once, after an edit of nearly all its costs."""
