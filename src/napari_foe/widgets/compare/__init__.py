"""The widget "Compare solvers"."""
