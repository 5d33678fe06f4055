"""From any image to a denoised one: noise, planes, tiles and provenance."""
