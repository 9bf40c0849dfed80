"""Files as FFmpeg sees them: formats, containers, packets, lengths and timestamps."""
