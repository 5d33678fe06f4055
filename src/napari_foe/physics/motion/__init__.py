"""The motion of a stack's planes: finding it, and looking at the planes as if they stood still."""
