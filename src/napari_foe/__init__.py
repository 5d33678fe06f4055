"""Image denoising by energy minimisation: Fields of Experts, and graph-cut split moves.

The public names are listed in ``__init__.pyi``, and imported on first use. So importing the package
loads no NumPy, numba, Dask, napari or Qt.
"""

import lazy_loader

__version__ = "0.5.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
