"""The solver itself: edits, dirty sets, the scheduler and its steps, and `Result`."""
