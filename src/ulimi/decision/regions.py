"""The languages of a country, by Unicode CLDR's numbers of speakers, and the prior that they give."""

import functools
from collections.abc import Sequence

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.errors import UsageError
from ulimi.common.languages import match

_MAIN_LANGUAGE_GAIN = 8.0  # times as likely as before; with more, a visitor's language would be lost too often
_SHARE_POWER = 0.5  # a country's smaller languages call more often than their numbers suggest


@functools.cache
def speakers_in(region: str) -> dict[str, int]:
    """Each language's number of speakers in the country with this ISO 3166 code, largest first."""
    import langcodes
    from language_data.population_data import LANGUAGE_SPEAKING_POPULATION

    code = region.strip().upper()
    if len(code) == 2 and code.isascii() and code.isalpha():
        code = str(langcodes.get(f"und-{code}").territory)  # which reads UK as GB
    tags = ((tag.split("-"), count) for tag, count in LANGUAGE_SPEAKING_POPULATION.items())
    found = {parts[0]: count for parts, count in tags if parts[1:] == [code] and count}
    if not found:
        raise UsageError(f"the region {region!r:.40} is not known. Give a country's two letters, such as ZA or IN")
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


@functools.lru_cache(maxsize=256)
def _weights(region: str, labels: tuple[str, ...]) -> Floats:
    speakers = speakers_in(region)
    counts = np.zeros(len(labels))
    for code, count in speakers.items():
        if label := match(code, labels):
            counts[labels.index(label)] = max(counts[labels.index(label)], count)
    return 1 + _MAIN_LANGUAGE_GAIN * (counts / max(speakers.values())) ** _SHARE_POWER


def region_weights(region: str | None, labels: Sequence[str]) -> Floats:
    """How many times as likely each language is in `region` as elsewhere. One that is not spoken there gets 1."""
    return np.ones(len(labels)) if region is None else _weights(region, tuple(labels))
