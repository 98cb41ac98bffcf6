"""Variances, intervals and tests, as plain functions of NumPy arrays.

The last axis of an array runs over cells or over segments, and an axis before it over models or
pairs of models. Nothing here knows of frames or metrics. The modules load NumPy and SciPy, so a
plain table must not import them.
"""

BLOCKS = 30
"""How many blocks of rows are checked against the rows, where no units are named."""
