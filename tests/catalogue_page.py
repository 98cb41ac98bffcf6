"""Writes docs/metrics.md from the metric classes: `uv run python -m tests.catalogue_page`."""

import math
from dataclasses import MISSING, fields

import polars_nmae as pn
from polars_nmae.core.scoring import Trace, placeholder_scope
from tests.support import ROOT, physical_plan, sample, variants

PAGE = ROOT / "docs" / "metrics.md"
INTRODUCTION = """\
# Metrics

<!-- Generated from the classes by `uv run python -m tests.catalogue_page`. -->

Each metric is a method of `Expr.metrics`, a name for `pn.evaluate`, and a class that holds its
options. Below, y is the actual, p the prediction and e = p − y. Means, sums and variances are
weighted if there is a weight, and variances divide by n. Relative metrics are fractions.

*Streams*: a grouped query stays on Polars' streaming engine. *Merges*: it can go into a
[summary](pipelines.md). *Source*: the definition that it follows; see also
[names in other libraries](other-libraries.md). Nash-Sutcliffe efficiency (NSE) is `r2`.
"""
BETTER = {"lower": "lower", "higher": "higher", "zero": "nearer 0", "none": "nearer the level"}


def yes_or_no(cls, holds):
    failing = [metric for metric in variants(cls) if not holds(metric)]
    if len(failing) in (0, len(variants(cls))):
        return "no" if failing else "yes"
    return "not with " + ", ".join(f"`{m.label.removeprefix(cls.name + '_')}`" for m in failing)


def streams(metric):
    query = sample(5).lazy().group_by("g").agg(pn.actual("y").score(metric, "p"))
    return "in-memory-map" not in physical_plan(query)


def merges(metric):
    return Trace.of(metric, placeholder_scope(metric, weighted=False)).mergeable


def row(cls):
    options = ", ".join(
        f.name if f.default is MISSING else f"{f.name}={f.default!r}" for f in fields(cls)
    )
    ends = (
        f"{end:.3g}" if math.isfinite(end) else str(end).replace("inf", "∞") for end in cls.bounds
    )
    cells = [
        f"`{cls.name}`<br>`pn.{cls.__name__}({options})`",
        f"{cls.summary()}<br>{cls.equation.replace('|', '&#124;')}",
        BETTER[cls.direction],
        " to ".join(ends).replace("-", "−"),
        yes_or_no(cls, streams),
        yes_or_no(cls, merges),
        cls.source,
    ]
    return f"| {' | '.join(cells)} |\n"


def text():
    page = INTRODUCTION
    for module in sorted({cls.__module__ for cls in pn.METRICS.values()}):
        page += f"\n## {module.rpartition('.')[2].capitalize()}\n\n"
        page += (
            "| Metric | Definition | Better | Range | Streams | Merges | Source |\n"
            + "|---" * 7
            + "|\n"
        )
        page += "".join(row(cls) for cls in pn.METRICS.values() if cls.__module__ == module)
    return page


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
