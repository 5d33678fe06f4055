"""Denoising along one linked axis: what moves, what repeats, and what happens once."""
