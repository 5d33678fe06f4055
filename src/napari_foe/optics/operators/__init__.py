"""Linear operators on images, and the observation that a data term is made of."""
