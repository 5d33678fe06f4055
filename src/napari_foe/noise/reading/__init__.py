"""Finding the noise of an image from a sample of it."""
