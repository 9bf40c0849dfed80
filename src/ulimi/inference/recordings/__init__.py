"""A whole recording: its talkers, the search for their turns, and the result or timeline that those give."""
