"""Finding the speech in audio, and cutting it into the windows that are scored."""
