"""The core: edits, dirty sets, the loop that picks the next step, and `Result`."""
