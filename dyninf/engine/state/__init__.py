"""An engine's state, and what follows from its declaration: growth, undo, copies and snapshots."""
