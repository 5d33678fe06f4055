"""Blind noise estimation: features of cells, a network that reads them, and a fit to that."""
