"""torch's pooling functions and modules, under the same names, on poolsmith's kernels."""

from poolsmith.extras import require

require("torch", "torch")

from poolsmith.torch.functional import *  # noqa: E402, F403
from poolsmith.torch.modules import *  # noqa: E402, F403
from poolsmith.torch.optimizing import optimize as optimize  # noqa: E402
