"""How the segments add up to the change of a score."""

import altair as alt
import polars as pl

from polars_nmae.core.errors import require_count
from polars_nmae.plot import parts
from polars_nmae.plot.labels import counted, number, segment_names, shortened
from polars_nmae.plot.tables import Keys, Level, Table

_KINDS = {"raises it": parts.COLOURS[1], "lowers it": parts.COLOURS[0], "total": parts.GREY}


def change(
    table: Table, *, by: Keys = None, pred: str | None = None, top: int = 8
) -> alt.LayerChart:
    """A waterfall from each segment's rate effect, and the mix effect, to the total's change.

    Parameters
    ----------
    table
        From `change`, for a metric that has effects, such as "mae", "nmae" or "rmse".
    by
        In a table with subtotals, the keys of the level to show; by default all of them.
    pred
        The model to show; by default the first.
    top
        The most segments that get a bar of their own. The others share one.

    Returns
    -------
    An Altair chart.

    Examples
    --------
    >>> rows = {"week": [1, 1, 2, 2], "shop": list("abab"), "y": [10] * 4, "p": [11, 12, 11, 16]}
    >>> periods = {"before": pl.col("week") == 1, "after": pl.col("week") == 2}
    >>> pn.plot.change(pn.change(rows, "y", "p", by="shop", **periods)).title["text"]
    'What changed the score, by shop'
    """
    require_count("top", top)
    level = Level.of(table, by, "change", ["rate_effect", "mix_effect"]).of_model(pred)
    effects = level.select(rate="rate_effect", mix="mix_effect")
    if not (effects["rate"] + effects["mix"]).is_finite().fill_null(False).all():
        raise ValueError(
            "this change cannot be split into effects: the metric is not a mean or a ratio of "
            "sums, or a period has no finite score"
        )
    effects = effects.sort(pl.col("rate").abs(), descending=True, maintain_order=True)
    own, others = effects.head(top).sort("rate", descending=True), effects.slice(top)
    segments = segment_names(own, level.key_columns) if level.keys else ["all rows"]
    steps = list(zip(segments, own["rate"], strict=True))
    if others.height:
        steps.append((counted(others.height, "other"), others["rate"].sum()))
    if level.keys:
        steps.append(("change of mix", effects["mix"].sum()))

    names, sizes = [name for name, _ in steps], pl.Series([size for _, size in steps])
    sizes = sizes * (sizes.abs() > 1e-9 * float(sizes.abs().sum()))  # less is rounding error
    ends, total = sizes.cum_sum(), float(sizes.sum())
    labels = shortened([*names, "total change"])
    data = pl.DataFrame(
        {
            "label": labels,
            "segment": [*names, "total change"],
            "start": [*(ends - sizes), 0.0],
            "end": [*ends, total],
            "value": [f"{'+' * (size > 0)}{number(size)}" for size in [*sizes, total]],
            "kind": [*("raises it" if size > 0 else "lowers it" for size in sizes), "total"],
        }
    ).with_columns(right=pl.max_horizontal("start", "end"))
    low, high = min(0, *ends), max(0, *ends)
    # The room on the right is for the figures.
    scale = {"scale": {"domain": [low, high + 0.3 * (high - low or 1)], "nice": False}}
    y = parts.names("label", labels, " · ".join(level.keys))
    colours = {"domain": list(_KINDS), "range": list(_KINDS.values())}
    title = "effect on the total score"
    chart = parts.layered(
        data,
        parts.rule_at("x", 0),
        parts.Mark("bar").encode(
            y=y,
            x=parts.quantity("start", title) | scale,
            x2={"field": "end"},
            color={"field": "kind", "type": "nominal", "scale": colours, "legend": None},
            tooltip=[parts.text("segment"), parts.text("value")],
        ),
        parts.Mark("text", align="left", dx=4, fontSize=11).encode(
            y=y, x=parts.quantity("right", title), text=parts.text("value")
        ),
        height=24 * data.height,
    )
    notes = [f"For {level.models[0]}. A segment's bar is the effect of its own score."]
    notes += ["The mix is the effect of rows moving between segments."] * bool(level.keys)
    heading = "What changed the score" + (f", by {' and '.join(level.keys)}" if level.keys else "")
    return parts.titled(chart, heading, notes)
