"""Helpers for the tests of corpus layouts."""

import ulimi


def lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{row}\n" for row in rows))
    return path


def spans(corpus):
    return [(clip.start, clip.end) for clip in ulimi.read_corpus(corpus).clips]
