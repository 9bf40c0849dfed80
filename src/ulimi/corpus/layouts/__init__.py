"""A reader for each layout that a corpus may have, and the writer of subsets."""
