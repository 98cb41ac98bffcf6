"""`worst_segments`: where a model fails."""
