"""Times the scenarios against peers, side by side: `python -m scenarios.bench`."""
