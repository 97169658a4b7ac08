"""The ways to solve a fusion move."""
