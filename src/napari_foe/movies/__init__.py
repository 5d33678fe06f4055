"""Denoising along linked axes: registration, a local low-rank model, and transient events."""
