"""The `Model`, its file, and what it records of its training data."""
