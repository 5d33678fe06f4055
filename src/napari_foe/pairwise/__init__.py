"""The truncated-convex pairwise energy and its solvers."""
