"""How often 95% intervals hold the true score, in a seeded simulation."""

import math

import numpy as np
import polars as pl

import polars_nmae as pn

RUNS = 4_000
ROWS_PER_CLUSTER = 4
MEAN_ACTUAL = 10.0
# For each kind of error: how to draw it, and its true MAE and RMSE.
ERRORS = {
    "normal": (lambda rng, n: rng.normal(size=n), math.sqrt(2 / math.pi), 1.0),
    "exponential": (lambda rng, n: rng.exponential(size=n), 1.0, math.sqrt(2)),
    "lognormal": (lambda rng, n: rng.lognormal(size=n), math.exp(0.5), math.e),
}


def simulate(kind: str, design: str, units: int, rng: np.random.Generator) -> dict[str, float]:
    draw, mae, rmse = ERRORS[kind]
    # Exponential weights halve the effective size; a cluster's rows share its error half the time.
    per_run = {"rows": units, "weighted": 2 * units, "clustered": ROWS_PER_CLUSTER * units}[design]
    row = np.arange(RUNS * per_run)
    errors, cluster = draw(rng, len(row)), row // ROWS_PER_CLUSTER
    if design == "clustered":
        errors = np.where(rng.random(len(row)) < 0.5, draw(rng, RUNS * units)[cluster], errors)
    y = rng.gamma(4, MEAN_ACTUAL / 4, len(row))
    columns = {"run": row // per_run, "cluster": cluster, "w": rng.exponential(size=len(row))}
    frame = pl.DataFrame({**columns, "y": y, "p": y + errors})
    options = {"weighted": {"weight": "w"}, "clustered": {"cluster": "cluster"}}.get(design, {})
    truths = {"mae": mae, "nmae": mae / MEAN_ACTUAL, "rmse": rmse}
    table = pn.evaluate(frame, "y", "p", list(truths), by="run", ci=0.95, **options)
    return {
        name: ((table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])).sum() / RUNS
        for name, truth in truths.items()
    }


def main() -> None:
    rng = np.random.default_rng(0)
    sizes = (30, 500)
    headings = [f"{name}, n = {n}" for n in sizes for name in ("MAE", "NMAE", "RMSE")]
    print(f"| Errors | Units | {' | '.join(headings)} |\n|---|---|{'--:|' * len(headings)}")
    for kind in ERRORS:
        for design in ("rows", "weighted", "clustered"):
            shares = [share for n in sizes for share in simulate(kind, design, n, rng).values()]
            print(f"| {kind} | {design} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
