"""The problem with which a model deconvolves an image whose noise has σ = 1, and where it starts."""
