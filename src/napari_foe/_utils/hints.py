"""Array aliases for type hints."""

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
#: In either precision.
Values = NDArray[np.floating]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
