"""Measuring a model on labelled speech."""
