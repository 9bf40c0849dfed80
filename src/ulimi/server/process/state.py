"""What the processes of one server know in common: how many calls are open, and whether it is draining."""

import math
import time
from multiprocessing.sharedctypes import RawArray, RawValue

FETCH_SECONDS = 3.0
"""A draining server stays up this long after its last call, so that the dialplan can fetch the verdict."""
EXIT_SECONDS = 8.0
"""The time from the drain's deadline to the end of the process, for the last verdicts, fetches and webhooks."""
_KILL_SECONDS = 0.7  # the end of `EXIT_SECONDS`, kept for a forced exit and its line in the log


class SharedState:
    """Shared memory that needs no lock: each worker writes its own count, and the times are single words.

    Times are on `time.monotonic`, which all the processes of a machine share.
    """

    def __init__(self, workers: int) -> None:
        self._open_calls = RawArray("i", workers)
        self._last_verdict = RawValue("d", -math.inf)
        self._drain_deadline = RawValue("d", math.inf)
        self._started = RawValue("b", False)

    @property
    def started(self) -> bool:
        """Whether the server has been ready, so that a worker which starts now replaces one that died."""
        return bool(self._started.value)

    def note_start(self) -> None:
        self._started.value = True

    @property
    def open_calls(self) -> int:
        return sum(self._open_calls[:])

    def set_open_calls(self, worker: int, count: int) -> None:
        self._open_calls[worker] = count

    def note_final_verdict(self) -> None:
        self._last_verdict.value = time.monotonic()

    def drain(self, seconds: float) -> None:
        """Take no more work, and give what is under way `seconds` to end. A later call can only shorten that."""
        self._drain_deadline.value = min(self._drain_deadline.value, time.monotonic() + seconds)

    @property
    def draining(self) -> bool:
        return self._drain_deadline.value < math.inf

    @property
    def seconds_to_deadline(self) -> float:
        """The time left for the drain, which is infinite until one starts and negative once its time is up."""
        return self._drain_deadline.value - time.monotonic()

    @property
    def must_exit(self) -> bool:
        """Whether a process that is still up has to be ended by force."""
        return self.seconds_to_deadline + EXIT_SECONDS < _KILL_SECONDS

    @property
    def drained(self) -> bool:
        """Whether every call has ended, and its verdict has had time to be fetched."""
        return self.draining and not self.open_calls and time.monotonic() - self._last_verdict.value > FETCH_SECONDS
