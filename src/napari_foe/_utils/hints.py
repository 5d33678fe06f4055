"""Array aliases for type hints."""

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
#: In either precision.
Values = NDArray[np.floating]
#: Fixed-point numbers from 0 to 1, in units of 1 / 65535.
Fractions = NDArray[np.uint16]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
