"""From a score and its standard error to the ends of an interval."""

import math

import polars as pl

Ends = tuple[pl.Expr, pl.Expr]


def within_range(
    score: pl.Expr, margin: pl.Expr, bounds: tuple[float, float], unseen_share: pl.Expr
) -> Ends:
    """Lay the margin out on a scale that has no ends: log for one finite bound, logit for two."""
    least, most = bounds
    if math.isinf(least) and math.isinf(most):
        return score - margin, score + margin
    if math.isinf(least):
        high, low = within_range(-score, margin, (-most, math.inf), unseen_share)
        return -low, -high
    above = (score - least).clip(0)
    if math.isinf(most):
        factor = pl.when(above == 0).then(1.0).otherwise((margin / above).exp())
        return least + above / factor, least + above * factor
    span, below = most - least, (most - score).clip(0)
    factor = (margin * span / (above * below)).exp()
    # At either end all units agree and the margin is zero, yet some may have gone unseen.
    low = pl.when(below == 0).then(1 - unseen_share).when(above == 0).then(0.0)
    high = pl.when(above == 0).then(unseen_share).when(below == 0).then(1.0)
    return (
        least + span * low.otherwise(above / (above + below * factor)),
        least + span * high.otherwise(above / (above + below / factor)),
    )


def for_skew(score: pl.Expr, error: pl.Expr, critical: pl.Expr, skew: pl.Expr) -> Ends:
    """Hall's interval. A sample that lacks the rare large losses has a small error too."""

    def end(t: pl.Expr) -> pl.Expr:
        transformed = 3 / skew * ((1 + skew * (t - skew / 6)).cbrt() - 1)
        return score - error * pl.when(skew.abs() > 1e-6).then(transformed).otherwise(t)

    return end(critical), end(-critical)
