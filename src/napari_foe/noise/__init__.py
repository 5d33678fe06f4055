"""The noise: its model, how it is read from an image, and the data term that undoes it."""
