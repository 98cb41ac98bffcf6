"""Numbers and keys as people read them."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import polars as pl

MISSING = "(missing)"
_WIDTH = 22
_TAKEN = {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable"}
_TAKEN |= {"toLocaleString", "toString", "valueOf"}


def number(value: float | None) -> str:
    """Four significant digits, and whole numbers from a thousand to a million."""
    if value is None:
        return "undefined"
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value).replace("inf", "∞").replace("-", "−")
    size, text = float(f"{abs(value):.4g}"), f"{value:#.4g}"
    if size >= 1000 and round(abs(value)) < 1e6:
        text = f"{value:,.0f}"
    elif 1e6 <= size < 1e15:
        thousands = int(math.log10(size)) // 3
        text = f"{value / 1000**thousands:#.4g}{'MBT'[thousands - 2]}"
    return text.replace("-", "−") if value else "0"


def percent(share: float | None) -> str:
    if share is None or not math.isfinite(share):
        return number(share)
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:,.1%}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def texts(keys: pl.Series) -> pl.Series:
    """Times are spelled only as finely as it takes to tell them apart."""
    dtype = keys.dtype
    if isinstance(dtype, pl.Datetime):
        forms = ["%F"] if (keys.dt.time().to_physical() == 0).all() else []
        forms += ["%F %R"] if (keys.dt.second(fractional=True) == 0).all() else []
        forms += ["%F %T%.f", "%F %T%.f %:z"]
        spellings = map(keys.dt.to_string, forms)
        shown = next(text for text in spellings if text.n_unique() == keys.n_unique())
    elif dtype == pl.Duration:
        shown = keys.dt.to_string("polars")
    elif dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        shown = pl.Series([v if v is None else str(v) for v in keys.to_list()], dtype=pl.String)
    else:
        shown = keys.cast(pl.String)
    return shown.fill_null(MISSING)


def segment_names(table: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    """Each row's keys as one text."""
    spelled = pl.DataFrame([texts(table[key]) for key in keys])
    return spelled.select(pl.concat_str(pl.all(), separator=" · ")).to_series()


def shortened(names: Sequence[str]) -> list[str]:
    """A label of its own for each name, which keeps the part that tells it from the others."""
    seen: Counter[str] = Counter()
    labels = []
    for label in _shortened(names, _WIDTH):
        while seen[label]:
            seen[label] += 1
            label = f"{label} ({seen[label]})"
        seen[label] = 1
        labels.append(inert(label))
    return labels


def inert(text: str) -> str:
    """Vega keys plain objects by labels and titles, where a name such as "constructor" is taken."""
    return text + "\u200b" if text in _TAKEN or text[:2] == "__" else text


def _shortened(names: Sequence[str], width: int) -> list[str]:
    half = width // 2
    labels = [n if len(n) <= width else f"{n[:half]}…{n[1 - half :]}" for n in names]
    alike = defaultdict(list)
    for index, label in enumerate(labels):
        alike[label].append(index)
    for indices in alike.values():
        group = [names[index] for index in indices]
        if len(set(group)) == 1:
            continue
        start = max(_shared_start(group) - 3, 0)
        end = max(_shared_start([name[start:][::-1] for name in group]) - 3, 0)
        middles = [name[start : len(name) - end] for name in group]
        if middles != group:
            for index, middle in zip(indices, _shortened(middles, _WIDTH - 6), strict=True):
                labels[index] = f"{names[index][:5]}…{middle}…"
    return labels


def _shared_start(names: Sequence[str]) -> int:
    differs = (at for at, letters in enumerate(zip(*names, strict=False)) if len(set(letters)) > 1)
    return next(differs, min(map(len, names)))
