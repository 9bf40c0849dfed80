"""When a live call's verdict becomes final. The library, the command and the server share these defaults."""

from dataclasses import dataclass

from ulimi.common.errors import UsageError


@dataclass(frozen=True)
class StoppingRule:
    """Whichever of these comes first."""

    target: float = 0.9
    """Probability."""
    max_speech: float = 10.0
    deadline: float = 60.0
    """Seconds of call time, ringing and silence included."""

    def __post_init__(self) -> None:
        if not (0 < self.target <= 1 and self.max_speech > 0 and self.deadline > 0):
            raise UsageError("the target must be above 0 and at most 1, and the limits in seconds above 0")
