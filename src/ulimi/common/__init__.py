"""Errors, array types, settings, language codes and wording: what every other package may use."""
