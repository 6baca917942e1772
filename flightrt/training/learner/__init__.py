"""The algorithms, and their compiled gradient step."""
