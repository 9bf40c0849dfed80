"""Scripted calls through the real Pipecat and LiveKit Agents, in process. The recognisers and voices are stand-ins."""

import asyncio
import time
from dataclasses import dataclass, field

import numpy as np

RATE, FRAME_SAMPLES = 16000, 320
PAUSE_SECONDS = 0.6  # of quiet after a turn; LiveKit's detector is set to need a little less
LANGUAGES = ("en", "fr", "sw")


def clocks():
    """Seconds on the wall clock, and of the process's CPU."""
    return np.array([time.perf_counter(), time.process_time()])


@dataclass
class Call:
    """A script, which is (speaker, samples) for each turn as the caller's side carries it, and what came of it."""

    script: list
    languages: tuple = LANGUAGES
    real_time: bool = False
    is_playing: bool = False
    """From the first audio to the last verdict, which leaves out the framework's own start and end."""
    verdicts: list = field(default_factory=list)
    heard: list = field(default_factory=list)
    """After each of the caller's turns: the language of its verdict, of the recogniser and of the voice."""
    delays: list = field(default_factory=list)
    """From the framework's end of each of those turns to its verdict, on each of the `clocks`."""
    turn_ended_at: np.ndarray = field(default_factory=clocks)

    def on_verdict(self, verdict):
        self.verdicts.append(verdict)
        self.delays.append(clocks() - self.turn_ended_at)

    async def play(self, samples, send):
        self.is_playing = True
        data, started = (np.clip(samples, -1, 1) * 32767).astype("<i2"), time.perf_counter()
        for start in range(0, len(data) - FRAME_SAMPLES + 1, FRAME_SAMPLES):
            await send(data[start : start + FRAME_SAMPLES].tobytes())
            await asyncio.sleep(self.real_time * (started + (start + FRAME_SAMPLES) / RATE - time.perf_counter()))

    async def next_verdict(self):
        await until(lambda: len(self.verdicts) > len(self.heard))
        return self.verdicts[-1].language


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.01)


async def through_pipecat(model, call, **options):
    from pipecat.frames import frames
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.frame_processor import FrameDirection
    from pipecat.services.settings import STTSettings, TTSSettings
    from pipecat.services.stt_service import STTService
    from pipecat.services.tts_service import TTSService
    from pipecat.workers.runner import WorkerRunner

    from ulimi.integrations.pipecat import LanguageSwitcher

    class Recogniser(STTService):
        async def run_stt(self, audio):
            yield None

    class Voice(TTSService):
        async def run_tts(self, text, context_id):
            yield None

    stt = Recogniser(settings=STTSettings(model=None, language=None), ttfs_p99_latency=0.1)
    tts = Voice(settings=TTSSettings(model=None, voice=None, language=None))
    switcher = LanguageSwitcher(
        model,
        stt={code: STTSettings(language=code) for code in call.languages},
        tts={code: TTSSettings(language=code) for code in call.languages},
        **options,
    )
    switcher.add_event_handler("on_verdict", lambda _, verdict: call.on_verdict(verdict))
    worker = PipelineWorker(Pipeline([switcher, stt, tts]), enable_rtvi=False, cancel_on_idle_timeout=False)
    started = asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    await (runner := WorkerRunner()).add_workers(worker)
    running = asyncio.create_task(runner.run())

    async def send(audio):
        await worker.queue_frame(frames.InputAudioRawFrame(audio, RATE, 1))

    try:
        await started.wait()
        for speaker, samples in call.script:
            is_caller = speaker == "caller"
            start = frames.UserStartedSpeakingFrame if is_caller else frames.BotStartedSpeakingFrame
            stop = frames.UserStoppedSpeakingFrame if is_caller else frames.BotStoppedSpeakingFrame
            await worker.queue_frame(start(), FrameDirection.DOWNSTREAM)
            await call.play(np.pad(samples, (0, round(PAUSE_SECONDS * RATE))), send)
            call.turn_ended_at = clocks()
            await worker.queue_frame(stop(), FrameDirection.DOWNSTREAM)
            if is_caller:
                language = await call.next_verdict()
                await worker.flush_pipeline()
                call.heard.append((language, stt._settings.language, tts._settings.language))
    finally:
        call.is_playing = False
        await worker.queue_frame(frames.EndFrame())
        await running


async def through_livekit(model, call, **options):
    from livekit import rtc
    from livekit.agents import Agent, AgentSession, AgentStateChangedEvent, inference, stt, tts
    from livekit.agents.voice.io import AudioInput

    from ulimi.integrations.livekit import LanguageSwitcher

    class Line(AudioInput):
        async def __anext__(self):
            frame = await waiting.get()
            waiting.task_done()
            return frame

    class Recogniser(stt.STT):
        async def _recognize_impl(self, buffer, **_):
            return stt.SpeechEvent(type=stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[])

    class Voice(tts.TTS):
        def synthesize(self, text, **_):
            raise NotImplementedError

    async def send(audio):
        waiting.put_nowait(rtc.AudioFrame(audio, RATE, 1, FRAME_SAMPLES))

    def on_user_state(event):
        if event.old_state == "speaking":
            call.turn_ended_at = clocks()

    waiting = asyncio.Queue()
    recognisers = {code: Recogniser(capabilities=stt.STTCapabilities(False, False)) for code in call.languages}
    voices = {
        code: Voice(capabilities=tts.TTSCapabilities(False), sample_rate=RATE, num_channels=1)
        for code in call.languages
    }
    codes = {part: code for parts in (recognisers, voices) for code, part in parts.items()}
    # By default turns and interruptions may be left to LiveKit's hosted models. These settings keep both local.
    session = AgentSession(
        vad=inference.VAD(min_silence_duration=PAUSE_SECONDS - 0.1),
        turn_handling={"turn_detection": "vad", "interruption": {"mode": "vad"}},
    )
    session.input.audio = Line(label="line")
    await session.start(agent := Agent(instructions=""), record=False)
    switcher = LanguageSwitcher(model, stt=recognisers, tts=voices, **options)
    switcher.on("verdict", call.on_verdict)
    switcher.attach(session)
    session.on("user_state_changed", on_user_state)
    try:
        for speaker, samples in call.script:
            if speaker == "agent":
                session.emit("agent_state_changed", AgentStateChangedEvent(old_state="listening", new_state="speaking"))
            await call.play(samples[:RATE], send)
            await until(lambda: call.real_time or session.user_state == "speaking")
            await call.play(np.pad(samples[RATE:], (0, round((PAUSE_SECONDS + 0.2) * RATE))), send)
            await waiting.join()
            await until(lambda: session.user_state != "speaking")
            language = await call.next_verdict()
            if speaker == "agent":  # its echo was a turn to LiveKit's detector
                session.emit("agent_state_changed", AgentStateChangedEvent(old_state="speaking", new_state="listening"))
                del call.verdicts[-1], call.delays[-1]
            else:
                call.heard.append((language, codes.get(agent.stt), codes.get(agent.tts)))
    finally:
        call.is_playing = False
        await session.aclose()
