"""The guide: a small network that reads a noisy image, and sets each expert's gain at each pixel."""
