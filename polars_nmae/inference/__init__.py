"""Which model is better, and where one fails."""
