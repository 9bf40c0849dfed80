"""Running the speech detector for many calls in one batch."""

import asyncio

from ulimi.inference.live.stream import ServedStream

# A batch costs little more than one call's tick does, so it is worth a short wait once there are many calls.
_WAIT_SECONDS_PER_CALL, _LONGEST_WAIT_SECONDS = 0.0005, 0.04


class DetectionBatcher:
    """Runs the detector on the event loop, since a batch takes milliseconds and must not queue behind an encoder."""

    def __init__(self) -> None:
        self._streams: list[ServedStream] = []
        self._batch: asyncio.Task[None] | None = None

    async def detect(self, stream: ServedStream, open_calls: int) -> None:
        """Return once the detector has run on all that `stream` has received."""
        self._streams.append(stream)
        self._batch = self._batch or asyncio.create_task(self._run(open_calls))
        await asyncio.shield(self._batch)  # a call that is cancelled must not cancel the others

    async def _run(self, open_calls: int) -> None:
        await asyncio.sleep(min((open_calls - 1) * _WAIT_SECONDS_PER_CALL, _LONGEST_WAIT_SECONDS))
        streams, self._streams, self._batch = self._streams, [], None
        ServedStream.detect_speech(streams)
