"""Side-by-side timings. Run `uv run --group bench python -m benchmarks --help`."""
