"""Deconvolution: a plan whose data term holds a blur."""
