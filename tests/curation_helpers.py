"""Helpers for the tests of check, group and embed."""

import csv

import numpy as np
import soundfile
from conftest import ROOT, TEST, speech

FIXTURES = ROOT / "tests/corpus/fixtures"
"""Written by lhotse and `datasets`: see scripts/make_dataset_fixtures.py."""
VOICES = sorted(TEST.rglob("*.opus"))
"""Two each in en, fr and sw."""
ENGLISH, FRENCH, SWAHILI = VOICES[:2], VOICES[2:4], VOICES[4:]


def table_rows(path):
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table, delimiter="\t" if path.suffix == ".tsv" else ","))


def silence(path):
    soundfile.write(path, np.zeros(8000), 8000)
    return path


def call(path, agent="en", caller="fr"):
    """A two-sided call: the agent speaks on channel 0, and then the caller on channel 1."""
    first, second = speech(agent), speech(caller)
    soundfile.write(path, np.stack([np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))]).T, 16000)
    return path


def broken(path):
    path.write_bytes(b"not audio at all")
    return path
