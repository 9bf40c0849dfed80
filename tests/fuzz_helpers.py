"""Helpers for the tests that give our parsers damaged input."""

import contextlib

from hypothesis import strategies as st

import ulimi

TOKENS = [
    *(bytes([each]) for each in b'\0\t\n\r ",-.19;=[\\]{|}\xff'),
    b"nan",
    b"1e999",
    b"9" * 5000,
    b"\\ud800",
    b"null",
]


@st.composite
def mutated(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 6))] = draw(st.sampled_from(TOKENS) | st.binary(max_size=3))
    return bytes(data)


@contextlib.contextmanager
def answers_or_explains():
    try:
        yield
    except ulimi.UlimiError as error:
        assert ". " in str(error) or ": " in str(error)
