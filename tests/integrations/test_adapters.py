import asyncio

import pytest
from conftest import speech
from voice_agent_helpers import RATE, Call, through_livekit, through_pipecat

SWAHILI, ENGLISH = speech("sw"), speech("en")


@pytest.fixture(params=[("pipecat", through_pipecat), ("livekit.agents", through_livekit)], ids=lambda each: each[0])
def place(request, model):
    library, through = request.param
    pytest.importorskip(library)

    def place(script):
        asyncio.run(through(model, call := Call(script), closed_set=True))
        return call

    return place


def test_a_change_at_the_third_turn_switches_the_recogniser_and_the_voice(place):
    turns = [SWAHILI[: 3 * RATE], SWAHILI[3 * RATE : 6 * RATE], ENGLISH[: 3 * RATE]]
    call = place([("caller", samples) for samples in turns])
    assert call.heard == [("sw",) * 3, ("sw",) * 3, ("en",) * 3]
    assert [verdict.changed for verdict in call.verdicts] == [False, False, True]


def test_a_loud_echo_of_the_agent_is_not_the_caller(place):
    call = place([("agent", ENGLISH[: 4 * RATE]), ("caller", SWAHILI[: 3 * RATE])])
    assert call.heard == [("sw",) * 3]
    assert [verdict.changed for verdict in call.verdicts] == [False]
