"""Point spread functions: measured, computed from the optics, or averaged from beads."""
