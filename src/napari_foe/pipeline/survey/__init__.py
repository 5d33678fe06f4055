"""All that is measured of an image before it is solved."""
