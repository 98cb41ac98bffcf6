"""Variances, intervals and tests, as plain functions of NumPy arrays.

The last axis of an array runs over cells or over segments, and an axis before it over models or
pairs of models. Nothing here knows of frames or metrics. It loads NumPy and SciPy, so a plain
table must not import it.
"""
