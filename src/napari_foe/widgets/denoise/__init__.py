"""The denoising widgets."""
