"""Denoising along linked axes: what moves, what repeats, and what happens once."""
