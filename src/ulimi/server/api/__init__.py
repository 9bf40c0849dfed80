"""The HTTP API: its routes, their guard and parameters, and its reference."""
