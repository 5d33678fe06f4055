"""Fitting a model so that the minimum of its energy is the clean image."""
