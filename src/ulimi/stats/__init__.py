"""Mixtures, HMMs and classifiers on plain arrays: no files and no audio."""
