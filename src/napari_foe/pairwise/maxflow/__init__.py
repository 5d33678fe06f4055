"""Minimum cuts of binary energies."""
