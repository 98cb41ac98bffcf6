"""Data bound to its options, which scores any metric by any keys. Every analysis rests on it.

`cells` and the modules that import it load NumPy, which a plain table must not.
"""
