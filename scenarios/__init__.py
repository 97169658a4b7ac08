"""Runnable uses of dyninf on real photographs: `python -m scenarios.NAME`."""
