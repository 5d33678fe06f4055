"""From files to images and back."""
