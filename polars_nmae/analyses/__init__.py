"""The public tables. Each declares its columns, and fills them from the engine's arrays."""
