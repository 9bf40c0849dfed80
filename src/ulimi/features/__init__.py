"""Features of speech: arrays in, arrays out."""
