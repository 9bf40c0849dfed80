"""The recognizer and its results, and its three uses: a file, a timeline and a live stream."""
