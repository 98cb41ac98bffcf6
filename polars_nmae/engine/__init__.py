"""Data bound to its options, which scores any metric by any keys. Every analysis rests on it.

`cells`, `estimates`, `shared_rows` and `pairs` load NumPy, so they are imported where they are used.
"""
