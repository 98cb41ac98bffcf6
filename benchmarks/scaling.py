"""Time and peak memory of the report job on a Parquet file of 10M rows and one of 100M."""

import subprocess
import sys

import polars as pl

from benchmarks.data import FIVE_METRICS, REPORT_KEYS, REPORT_LEVELS, forecasts, models, scratch

JOB = f"""
import sys, time
import polars as pl, polars_nmae as pn
start = time.perf_counter()
table = pn.evaluate(
    sys.argv[1], "y", {models(4)}, {FIVE_METRICS},
    by={REPORT_KEYS}, subtotals={REPORT_LEVELS},
)
seconds = time.perf_counter() - start
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(table["n"][0], seconds, int(peak.split()[1]) / 1e3)
"""


def main() -> None:
    part = forecasts(10_000_000).lazy()
    print("| rows | seconds | peak MB of the process |\n|--:|--:|--:|")
    for copies in (1, 10):
        path = scratch("scaling.parquet")
        pl.concat([part] * copies).sink_parquet(path)
        command = [sys.executable, "-c", JOB, str(path)]
        runs = [subprocess.check_output(command, text=True).split() for _ in range(3)]
        rows, seconds, megabytes = (
            sorted(map(float, column))[1] for column in zip(*runs, strict=True)
        )
        print(f"| {rows:,.0f} | {seconds:.2f} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
