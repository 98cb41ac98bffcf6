"""Scored rows, their reducers and the `Metric` base. Imports only Polars."""
