"""Solvers that move many pixels at once, by graph cuts."""
