"""`gate`: one decision from a table. It reads only the table, so it knows nothing of the engine."""

from polars_nmae.gates.decision import GateResult, gate

__all__ = ["GateResult", "gate"]
