"""The noise: its model, its estimation from an image, and the data term built from it."""
