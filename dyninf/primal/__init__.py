"""Labellings: the best one found, and the ways to propose better ones."""
