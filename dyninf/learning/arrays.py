"""Array types, named here because an edit to a file that imports the compiler layer recompiles every kernel."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
