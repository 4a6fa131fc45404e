"""The fitted models that users hold, and their file format."""
