"""Image denoising by energy minimisation: Fields of Experts, and graph-cut split moves.

The public names are listed in ``__init__.pyi``, and imported on first use. So importing the package
loads no NumPy, numba, Dask, napari or Qt.
"""

import importlib

import lazy_loader

__version__ = "0.5.0"

# The first import of the folder check/ binds its name here, where it would hide the function `check`.
importlib.import_module("napari_foe.check")
del globals()["check"]

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
