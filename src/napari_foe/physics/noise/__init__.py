"""The model of an image's noise."""
