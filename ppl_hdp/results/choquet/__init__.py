"""A Choquet fit: its runs and its result."""
