"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Say how to install a library that the imports inside this block miss."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this feature needs {error.name}, which comes with the extra [{extra}]; "
            f'in a checkout of polars-nmae, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
