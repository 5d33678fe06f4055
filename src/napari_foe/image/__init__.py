"""The description of an image, and of parts of it."""
