import asyncio
import threading

import numpy as np
import pytest
from conftest import pcm, speech

from ulimi.common.errors import UsageError
from ulimi.inference.recognizer import Recognizer
from ulimi.integrations.listener import TurnListener


def first_verdicts(listener, count):
    async def read():
        async with asyncio.timeout(120):
            verdicts = listener.verdicts()
            return [await anext(verdicts) for _ in range(count)]

    return asyncio.run(read())


def test_with_no_turn_detector_each_new_final_verdict_comes(model):
    listener = TurnListener(model, [], closed_set=True)
    for language in ("sw", "en"):
        listener.hear(pcm(np.pad(speech(language), (0, 24000))), 16000, 1)
    assert [(each.language, each.changed) for each in first_verdicts(listener, 2)] == [("sw", False), ("en", True)]


def test_stereo_frames_are_scored_off_the_event_loop(model, monkeypatch):
    threads, score = set(), Recognizer.score
    monkeypatch.setattr(Recognizer, "score", lambda *given: threads.add(threading.current_thread()) or score(*given))
    listener = TurnListener(model, [], closed_set=True)
    listener.start_turn()
    listener.hear(pcm(np.repeat(speech("sw", rate=48000)[:144000], 2)), 48000, 2)
    listener.end_turn()
    [verdict] = first_verdicts(listener, 1)
    assert verdict.language == "sw"
    assert threads and threading.main_thread() not in threads


def test_a_voice_for_a_language_that_cannot_be_named_is_refused(model):
    with pytest.raises(UsageError, match="'fr' is not a candidate"):
        TurnListener(model, ["en", "fr"], languages="en,sw")
