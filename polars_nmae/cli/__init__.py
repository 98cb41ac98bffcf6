"""The `polars-nmae` command."""
