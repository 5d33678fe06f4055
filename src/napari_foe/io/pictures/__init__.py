"""The formats that hold one picture: PNG, PGM and JPEG."""
