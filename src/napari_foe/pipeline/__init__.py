"""From an image and settings to a result."""
