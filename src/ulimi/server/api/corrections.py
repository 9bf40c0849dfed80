"""A person's correction of a call's language."""

import asyncio
from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ulimi.common.errors import UsageError
from ulimi.common.languages import code_of, find_language, identity, match, placeholder
from ulimi.server.api.parameters import CorrectionParameters
from ulimi.server.api.schemas import Correction
from ulimi.server.service import Service

_MAX_BODY_BYTES = 4096


async def take_correction(service: Service, call_id: str, request: Request) -> Correction:
    """Label the call's clip if it was kept, which can be for longer than its verdict, and count the correction."""
    given = [*request.query_params.multi_items(), *await _body_fields(request, service.config.idle_seconds)]
    if (spoken := CorrectionParameters.parse(given).language) is None:
        raise UsageError("the parameter language is missing. Give the one that the caller spoke, such as language=sw")
    language = await asyncio.to_thread(_label_for, spoken, service.model.languages)
    verdict = await service.verdicts.load(call_id)
    if verdict and not verdict["final"]:
        raise HTTPException(404, "that call has no final verdict yet. Correct it once its stream has closed")
    kept = service.collector is not None and await service.collector.label(call_id, language)
    if verdict:
        named = verdict["language"]
        outcome = "unnamed" if named is None else "right" if identity(named) == identity(language) else "wrong"
        service.metrics.corrections.labels(verdict["model"], outcome).inc()
    elif not kept:
        raise HTTPException(404, "no call with that id has a verdict or kept speech. Check the id")
    return Correction(call_id, language, kept)


def _label_for(spoken: str, known: Sequence[str]) -> str:
    """Return the model's label for a language, or the code of one that it lacks. Other text is refused."""
    code = None if placeholder(spoken) else code_of(spoken)
    return match(spoken, known, variants=False) or code or find_language(spoken, known)


async def _body_fields(request: Request, seconds: float) -> list[tuple[str, str]]:
    """Return the fields of a short form or JSON object."""
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > _MAX_BODY_BYTES:
        raise UsageError(
            f"a correction is at most {_MAX_BODY_BYTES} bytes, with its Content-Length. Send only language"
        )
    try:
        body = await asyncio.wait_for(request.body(), seconds)
        if body.lstrip().startswith(b"{"):
            return [(name, str(value)) for name, value in (await request.json()).items() if value is not None]
    except (TimeoutError, ValueError, RecursionError):
        raise UsageError('the correction is incomplete or not JSON. Write it as {"language": "sw"}') from None
    async with request.form(max_files=0) as form:
        return [(name, str(value)) for name, value in form.multi_items()]
