"""Minimum cuts: on pixel grids, on general graphs, and by roof duality."""
