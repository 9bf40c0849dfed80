"""Fitting a model, adding languages to one, and building the built-in one."""
