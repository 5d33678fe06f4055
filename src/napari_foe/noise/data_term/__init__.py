"""From pixels and their noise to what a solver fits, and back."""
