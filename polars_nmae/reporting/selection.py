"""Which segments a page has room for."""

import polars as pl

from polars_nmae.reporting.analysis import Analysis


def telling_segments(
    analysis: Analysis, keys: list[str], most: int, *, by_score: bool
) -> tuple[pl.DataFrame, int]:
    """The charted models' rows for up to `most` segments, and how many are left out.

    The very worst scores belong mostly to the smallest segments, so segments are picked, and
    unless `by_score` also ordered, by how far they lie above the total for their size.
    """
    lead, is_best = pl.col(analysis.lead), pl.col("pred") == analysis.best
    table = analysis.level(*keys)
    best = table.filter(is_best)
    total = analysis.level().filter(is_best)[analysis.lead].fill_nan(0).item()
    evidence = ((lead - (total or 0)) * pl.col("n").sqrt()).fill_null(0)
    kept = best.sort(evidence, descending=True, maintain_order=True).head(most)
    if by_score:
        kept = kept.sort(lead, descending=True, nulls_last=True, maintain_order=True)
    wanted = kept.select(keys).join(
        pl.DataFrame({"pred": analysis.charted}), how="cross", maintain_order="left_right"
    )
    shown = wanted.join(table, on=[*keys, "pred"], nulls_equal=True, maintain_order="left")
    return shown, best.height - kept.height
