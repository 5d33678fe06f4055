"""The widget "Fields of Experts deconvolution"."""
