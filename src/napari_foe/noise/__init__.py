"""Finding the noise of an image, and the data term that follows from it."""
