"""A listener for LiveKit Agents that names the caller's language, and switches the recogniser and the voice to it."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal, Unpack

from livekit import rtc
from livekit.agents import AgentSession, AgentStateChangedEvent, UserStateChangedEvent
from livekit.agents.log import logger
from livekit.agents.stt import STT
from livekit.agents.tts import TTS
from livekit.agents.utils import log_exceptions
from livekit.agents.voice.io import AudioInput

from ulimi.common.errors import UsageError
from ulimi.inference.options import RecognitionKeywords
from ulimi.integrations.listener import TurnListener
from ulimi.model.model import Model


class _TappedInput(AudioInput):
    """The session's audio input, with each frame also given to the listener."""

    def __init__(self, source: AudioInput, listener: TurnListener) -> None:
        super().__init__(label="Ulimi", source=source)
        self._listener = listener

    async def __anext__(self) -> rtc.AudioFrame:
        frame = await super().__anext__()
        self._listener.hear(bytes(frame.data), frame.sample_rate, frame.num_channels)
        return frame


class LanguageSwitcher(rtc.EventEmitter[Literal["verdict"]]):
    """Make one for each session, and `attach` it. It emits the event `verdict`.

    `stt` and `tts` give the recogniser and the voice that the agent takes when the caller turns to each language.
    """

    def __init__(
        self,
        model: Model,
        *,
        stt: Mapping[str, STT[Any]] | None = None,
        tts: Mapping[str, TTS[Any]] | None = None,
        **options: Unpack[RecognitionKeywords],
    ) -> None:
        super().__init__()
        self._stt, self._tts = stt or {}, tts or {}
        self._listener = TurnListener(model, [*self._stt, *self._tts], **options)

    def attach(self, session: AgentSession[Any]) -> None:
        """Listen to a session that has started, until it closes."""
        if session.input.audio is None:
            raise UsageError("the session has no audio input. Attach the switcher after `await session.start(...)`")
        session.input.audio = _TappedInput(session.input.audio, self._listener)
        self._listener.agent_is_speaking = session.agent_state == "speaking"
        reader = asyncio.create_task(log_exceptions(logger=logger)(self._read_verdicts)(session))
        session.on("user_state_changed", self._on_user_state)
        session.on("agent_state_changed", self._on_agent_state)
        session.on("close", lambda _: reader.cancel())

    def _on_user_state(self, event: UserStateChangedEvent) -> None:
        if event.new_state == "speaking":
            self._listener.start_turn()
        elif event.old_state == "speaking":
            self._listener.end_turn()

    def _on_agent_state(self, event: AgentStateChangedEvent) -> None:
        self._listener.agent_is_speaking = event.new_state == "speaking"

    async def _read_verdicts(self, session: AgentSession[Any]) -> None:
        async for verdict in self._listener.verdicts():
            # At every turn, and not only at a change, since the call may have been handed to another agent.
            if verdict.final and verdict.language:
                agent = session.current_agent
                if (stt := self._stt.get(verdict.language)) and stt is not agent.stt:
                    agent.update_options(stt=stt)
                if (tts := self._tts.get(verdict.language)) and tts is not agent.tts:
                    agent.update_options(tts=tts)
            self.emit("verdict", verdict)
