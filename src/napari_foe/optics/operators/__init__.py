"""Linear operators on images, with their adjoints."""
