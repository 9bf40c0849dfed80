"""A live call: from its chunks of audio, through its turns, to its verdicts."""
