"""What the user describes, its validation, and the kernels of each kind of potential."""

from dyninf.model.conversions import costs_from_probabilities, costs_from_scores
from dyninf.model.grid import contrast_weights, grid
from dyninf.model.model import Model
from dyninf.model.potentials.compiled import Compiled
from dyninf.model.potentials.contract import Potential
from dyninf.model.potentials.potts import Potts
from dyninf.model.potentials.table import Table
from dyninf.model.potentials.truncated import TruncatedLinear, TruncatedQuadratic
