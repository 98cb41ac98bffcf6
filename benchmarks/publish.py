"""Put the figures of a run into docs/performance.md and its chart: `publish figures.json`."""

import json
import sys
from pathlib import Path

import altair as alt
import polars as pl

from benchmarks.__main__ import SUITES
from benchmarks.harness import OURS, Outcome

DOCS = Path(__file__).parent.parent / "docs"
MARKER = "<!-- The rest is written by benchmarks/publish.py. -->\n"
CHARTED = {
    ("nmae", "10,000 groups, 0% nulls"): "One grouped NMAE",
    ("report", "memory, plain"): "Report table, from memory",
    ("report", "Parquet, plain"): "Report table, from Parquet",
    ("backtest", "Polars"): "A backtest",
    ("series", "plain"): "100,000 series",
    ("history", "integer times"): "MASE with history",
    ("summaries", "365 summaries of 100,000,000 rows"): "A year from summaries",
    ("intervals", "MAE, 200,000 rows in 100 groups"): "Intervals",
    ("worst", "200,000 rows, 6 columns"): "Worst segments",
}


def tables(figures: pl.DataFrame) -> str:
    """A table for each suite of the run, with a column for each smaller size that it had."""
    largest = figures["rows"].max()
    records = {(r["suite"], r["job"], r["rows"]): r for r in figures.iter_rows(named=True)}
    text = ""
    for suite, function in SUITES.items():
        sizes = figures.filter(suite=suite)["rows"].unique().sort(descending=True)
        if largest not in sizes:
            continue
        smaller = sizes[1:]
        text += f"\n### {suite}\n\n{function.__doc__}\n\n| Job | ms | MB | Peers |"
        text += "".join(f" At {rows:,} rows |" for rows in smaller)
        text += "\n|---|--:|--:|---|" + "---|" * len(smaller) + "\n"
        for record in figures.filter(suite=suite, rows=largest).iter_rows(named=True):
            peers = ", ".join(f"{p['peer']} {p['ratio']:#.3g}".rstrip(".") for p in record["peers"])
            cells = [record["job"], f"{record['ms']:,.0f}", f"{record['peak_mb']:,.0f}", peers]
            cells += [_brief(records.get((suite, record["job"], rows))) for rows in smaller]
            text += f"| {' | '.join(cells)} |\n"
    return text


def _brief(record: dict | None) -> str:
    if record is None:
        return ""
    fastest = min((peer["ratio"] for peer in record["peers"]), default=None)
    return f"{record['ms']:,.1f} ms" + (f", {fastest:.2f}" if fastest else "")


def chart(figures: pl.DataFrame) -> alt.LayerChart:
    largest = figures.filter(pl.col("rows") == pl.col("rows").max())
    rows = [
        {"label": f"{name}: {peer['peer']}", "ratio": peer["ratio"], "even": 1}
        for (suite, job), name in CHARTED.items()
        for peer in largest.filter(suite=suite, job=job)["peers"].item()
        if peer["peer"] != "bare sums"  # a floor, not a way to do the job
    ]
    base = alt.Chart(pl.DataFrame(rows), width=380).encode(
        y=alt.Y("label:N", sort=None, title=None, axis=alt.Axis(labelLimit=320))
    )
    axis = alt.Axis(values=[0.5, 1, 2, 5, 10, 20, 50, 100, 200], format="~g")
    scale, title = alt.Scale(type="log", domain=[0.5, 400]), "The peer's time over ours"
    colour = alt.condition("datum.ratio >= 1", alt.value("#0072b2"), alt.value("#d55e00"))
    bars = base.mark_bar().encode(
        x=alt.X("ratio:Q", scale=scale, axis=axis, title=title), x2="even:Q", color=colour
    )
    ends = base.transform_calculate(end="max(datum.ratio, 1)").mark_text(align="left", dx=4)
    return bars + ends.encode(x="end:Q", text=alt.Text("ratio:Q", format=".2f"))


def _parsed(line: str) -> dict:
    record = json.loads(line)
    outcome = Outcome(record["job"], record.pop("seconds"))
    peers = [{"peer": peer, "ratio": ratio} for peer, ratio in outcome.ratios().items()]
    return {**record, "ms": outcome.seconds[OURS] * 1e3, "peers": peers}


def main() -> None:
    figures = pl.DataFrame(map(_parsed, Path(sys.argv[1]).read_text().splitlines()))
    figures = figures.unique(["suite", "job", "rows"], keep="last", maintain_order=True)
    page = DOCS / "performance.md"
    prose = page.read_text(encoding="utf-8").partition(MARKER)[0]
    page.write_text(prose + MARKER + tables(figures), encoding="utf-8")
    chart(figures).save(DOCS / "performance.svg")


if __name__ == "__main__":
    main()
