"""A Pipecat processor that names the caller's language, and switches the recogniser and the voice to it."""

import asyncio
from collections.abc import Mapping
from copy import copy
from typing import Unpack

from pipecat.frames import frames
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.services.settings import STTSettings, TTSSettings

from ulimi.inference.options import RecognitionKeywords
from ulimi.integrations.listener import TurnListener
from ulimi.model.model import Model


class LanguageSwitcher(FrameProcessor):
    """Put it after the transport's input. It passes every frame on, and has the event `on_verdict`.

    `stt` and `tts` give the settings to apply when the caller turns to each language.
    """

    def __init__(
        self,
        model: Model,
        *,
        stt: Mapping[str, STTSettings] | None = None,
        tts: Mapping[str, TTSSettings] | None = None,
        **options: Unpack[RecognitionKeywords],
    ) -> None:
        super().__init__()
        self._stt, self._tts = stt or {}, tts or {}
        self._listener = TurnListener(model, [*self._stt, *self._tts], **options)
        self._reader: asyncio.Task[None] | None = None
        self._register_event_handler("on_verdict")

    async def process_frame(self, frame: frames.Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        match frame:
            case frames.StartFrame():
                self._reader = self.create_task(self._read_verdicts())
            case frames.InputAudioRawFrame():
                self._listener.hear(frame.audio, frame.sample_rate, frame.num_channels)
            case frames.UserStartedSpeakingFrame():
                self._listener.start_turn()
            case frames.UserStoppedSpeakingFrame():
                self._listener.end_turn()
            case frames.BotStartedSpeakingFrame() | frames.BotStoppedSpeakingFrame():
                self._listener.agent_is_speaking = isinstance(frame, frames.BotStartedSpeakingFrame)
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        if self._reader:
            await self.cancel_task(self._reader)
        await super().cleanup()

    async def _read_verdicts(self) -> None:
        language = None
        async for verdict in self._listener.verdicts():
            if verdict.final and verdict.language not in (None, language):
                language = verdict.language
                # Copies, since a service rewrites the language of the settings that it is given.
                if language in self._stt:
                    await self.push_frame(frames.STTUpdateSettingsFrame(delta=copy(self._stt[language])))
                if language in self._tts:
                    await self.push_frame(frames.TTSUpdateSettingsFrame(delta=copy(self._tts[language])))
            await self._call_event_handler("on_verdict", verdict)
