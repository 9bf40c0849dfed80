"""A data curator's jobs: checking labels, grouping unlabelled recordings, vectors, and splitting by language."""
