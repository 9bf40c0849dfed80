"""Training examples drawn from a corpus, with their cached features, in shards."""
