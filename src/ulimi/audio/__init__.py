"""Decoding, channels, writing and the simulated telephone line. Nothing here knows of languages."""
