"""The dock widgets. Qt, magicgui and napari are imported only here."""
