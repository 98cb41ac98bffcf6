"""Statistics that are stored per batch and merged later."""
