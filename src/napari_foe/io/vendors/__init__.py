"""The microscopes' own files, each read by its maker's or its community's library."""
