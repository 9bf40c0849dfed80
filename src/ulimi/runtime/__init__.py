"""The executor, the cache, atomic writes and progress. Nothing here knows of speech."""
