"""The public tables. Each binds its data, declares its columns, and computes them from arrays.

They import NumPy only when they compute, so that the package and a plain table load without it.
"""
