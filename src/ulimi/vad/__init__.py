"""Voice activity detection, and the windows of speech that are scored."""
