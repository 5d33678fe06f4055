"""The microscope: point spread functions, the blur as an operator, and photon statistics."""
