"""Searches over labellings, written on an engine's public calls: A*, branch and bound, and the M best."""

from dyninf.search.branching import Branching, LargestGap
from dyninf.search.diversity import diverse
from dyninf.search.effort import SearchResult
from dyninf.search.ranking import best, within
from dyninf.search.tree import astar, branch_and_bound

__all__ = ["Branching", "LargestGap", "SearchResult", "astar", "best", "branch_and_bound", "diverse", "within"]
