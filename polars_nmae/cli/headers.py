"""Matching the column names that were typed with those in a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from polars_nmae.core.columns import for_prediction, is_template, quantile_columns
from polars_nmae.core.errors import listed, unknown
from polars_nmae.core.metric import Metric, describe
from polars_nmae.inputs.scales import SCALES
from polars_nmae.metrics import Pinball


@dataclass(frozen=True)
class Wanted:
    required: list[str]
    optional: list[str]
    """Columns named by a template, which a model may lack."""
    numbers: frozenset[str]

    tested: Sequence[str] = ()
    """Columns that only conditions need."""
    optional_keys: Sequence[str] = ()
    dates: bool = False
    """Whether to keep the columns of dates, since they bear on what is independent."""
    dated_keys: Sequence[str] = ()
    """Keys that are read as times if they spell dates."""
    everything: bool = False
    """Whether to keep all other columns too, as they may tell forecasts apart."""
    compared: Sequence[str] = ()
    """Columns that a condition compares with a number, and that are no keys."""
    with_quantiles: Sequence[str] = ()
    """The predictions whose quantile columns a metric may look for."""

    @classmethod
    def of(
        cls,
        actual: str,
        preds: Sequence[str],
        other_numbers: Sequence[str],
        keys: Sequence[str],
        metrics: Sequence[Metric],
    ) -> "Wanted":
        inputs = [
            v for metric in metrics for v in metric.inputs().values() if not isinstance(v, float)
        ]
        numbers = [
            actual,
            *preds,
            *other_numbers,
            *(describe(v) for v in inputs if not is_template(v)),
        ]
        optional = [
            str(for_prediction(v, pred)) for v in inputs if is_template(v) for pred in preds
        ]
        has_quantiles = any(not m.needs_point or isinstance(m, Pinball) for m in metrics)
        return cls(
            [*numbers, *keys],
            optional,
            frozenset(numbers),
            with_quantiles=preds if has_quantiles else (),
        )

    def is_number(self, name: str) -> bool:
        if name in self.numbers or name in self.optional:
            return True
        return any(pred in self.with_quantiles for pred in quantile_columns([name]))

    def is_spelled_number(self, name: str) -> bool:
        """Whether to read the column as numbers, in a file that has only text."""
        return name in self.compared or self.is_number(name)

    def positions(self, header: Sequence[str]) -> dict[str, int]:
        """Where each column is. An exact name wins over one in another letter case."""
        quantiles = {p: q for p, q in quantile_columns(header).items() if p in self.with_quantiles}
        found = {name: header.index(name) for own in quantiles.values() for name in own.values()}
        for name in [*self.required, *self.tested, *self.optional, *self.optional_keys]:
            matches = [at for at, cell in enumerate(header) if cell == name] or [
                at for at, cell in enumerate(header) if folded(cell) == folded(name)
            ]
            if len(matches) > 1:
                alike = listed(header[at] for at in matches)
                raise ValueError(f"column {name!r} is ambiguous among {alike}; rename one")
            if matches:
                found[name] = matches[0]
            elif name in [*self.required, *self.tested] and name not in quantiles:
                hint = "; name the scale, as in mase:scale=column" if name in SCALES else ""
                raise ValueError(unknown("column", name, header) + hint)
        others = (at for at, name in enumerate(header) if name and at not in found.values())
        return {header[at]: at for at in others} | found if self.everything else found


def folded(name: str) -> str:
    return " ".join(name.casefold().split())
