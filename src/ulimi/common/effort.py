"""How much work a model with several encoders may spend on an answer."""

from typing import Literal, get_args

from ulimi.common.errors import UsageError

Effort = Literal["fast", "normal", "best"]
DEFAULT_EFFORT: Effort = "normal"


def check_effort(effort: str | None) -> None:
    if effort not in (None, *get_args(Effort)):
        raise UsageError(f"the effort {effort!r:.40} is not known. Give one of {', '.join(get_args(Effort))}")
