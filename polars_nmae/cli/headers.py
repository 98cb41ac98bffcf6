"""Matching the column names that were typed with those in a file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from polars_nmae.core.columns import for_prediction, is_template
from polars_nmae.core.errors import listed, unknown
from polars_nmae.core.metric import Metric, describe
from polars_nmae.inputs import SCALES


@dataclass(frozen=True)
class Wanted:
    actual: str
    required: list[str]
    optional: list[str]
    """Columns named by a template, which a model may lack."""
    numbers: frozenset[str]

    dates: bool = False
    """Whether to keep the columns of dates, since they bear on what is independent."""

    @classmethod
    def of(
        cls,
        actual: str,
        preds: Sequence[str],
        other_numbers: Sequence[str],
        keys: Sequence[str],
        metrics: Iterable[Metric],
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
        return cls(actual, [*numbers, *keys], optional, frozenset([*numbers, *optional]))

    def positions(self, header: Sequence[str]) -> dict[str, int]:
        """Where each column is. An exact name wins over one in another letter case."""
        found = {}
        for name in [*self.required, *self.optional]:
            matches = [at for at, cell in enumerate(header) if cell == name] or [
                at for at, cell in enumerate(header) if folded(cell) == folded(name)
            ]
            if len(matches) > 1:
                alike = listed(header[at] for at in matches)
                raise ValueError(f"column {name!r} is ambiguous among {alike}; rename one")
            if matches:
                found[name] = matches[0]
            elif name in self.required:
                hint = "; name the scale, as in mase:scale=column" if name in SCALES else ""
                raise ValueError(unknown("column", name, header) + hint)
        return found


def folded(name: str) -> str:
    return " ".join(name.casefold().split())
