"""The ``napari-foe`` command."""
