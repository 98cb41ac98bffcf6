"""What the built-in losses have in common."""

import math

from polars_nmae.core.metric import LossMetric


class ErrorLoss(LossMetric):
    """A loss that is never negative, and that plain arithmetic makes NaN if an input is."""

    bounds = (0.0, math.inf)
    carries_nan = True
