"""A fitted model, and how it answers."""
