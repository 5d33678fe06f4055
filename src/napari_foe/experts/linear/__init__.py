"""Solvers of the linear system in each Levenberg–Marquardt step."""
