"""Labelled recordings: reading every layout, dividing them, and preparing raw calls."""
