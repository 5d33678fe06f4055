"""The compiled passes over an image, and the memory layout that they need."""
