import random

import numpy as np
import pytest

from ulimi.inference.recordings.speech_samples import Reservoir, spread
from ulimi.vad.network import STEP
from ulimi.vad.windows import Window


@pytest.mark.parametrize("count", [0, 1, 7, 721])
def test_every_number_comes_once(count):
    assert sorted(spread(range(count), random.Random(0))) == list(range(count))


@pytest.mark.parametrize("parts", [2, 8, 32])
def test_the_first_numbers_are_one_from_each_equal_part(parts):
    first = np.array([*spread(range(640), random.Random(0))][:parts])
    assert sorted(first // (640 // parts)) == list(range(parts))


def test_a_reservoir_holds_a_bounded_number_of_evenly_spread_samples():
    reservoir, steps = Reservoir(whole_seconds=25, size=8), 250
    for number in range(300):
        assert reservoir.is_whole == (len(reservoir.windows) == number) == (number <= 2)
        reservoir.add(Window(np.zeros(steps * STEP, "f4"), np.ones(steps, bool), np.arange(steps) + number * steps))
    samples = list(reservoir.samples())
    assert {(round(each.window.seconds), round(each.total_seconds)) for each in samples} == {(5, 3000)}
    assert sorted(each.window.steps[0] // (64 * 125) for each in samples) == list(range(10))
