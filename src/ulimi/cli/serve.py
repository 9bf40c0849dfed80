"""The `serve` command."""

from typing import Annotated

from typer import Option

import ulimi
from ulimi.cli import options
from ulimi.inference.stopping import StoppingRule


def serve(
    model: options.ModelFile = None,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N")] = 8000,
    token: Annotated[str | None, Option(envvar="ULIMI_TOKEN", help="Clients send it as a bearer token.")] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A name that a proxy serves this by.")] = None,
    audiosocket: Annotated[int | None, Option(min=0, max=65535, metavar="PORT", help="For Asterisk.")] = None,
    allow_peer: Annotated[list[str] | None, Option(metavar="CIDR", help="Who may connect to AudioSocket.")] = None,
    twilio_url: Annotated[str | None, Option(metavar="URL", help="The wss:// address that Twilio is given.")] = None,
    twilio_token: Annotated[str | None, Option(envvar="TWILIO_AUTH_TOKEN", help="Checks Twilio's signature.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="POST each call's final verdict here.")] = None,
    languages: options.Languages = None,
    prior: options.Prior = None,
    closed_set: options.ClosedSet = False,
    target: options.Target = StoppingRule.target,
    max_speech: options.MaxSpeech = StoppingRule.max_speech,
    deadline: options.Deadline = StoppingRule.deadline,
    max_streams: Annotated[int | None, Option(min=1, help="Open calls.  [default: 32 for each core]")] = None,
    max_upload_mb: Annotated[float, Option(min=0.001)] = 200.0,
    max_audio_seconds: Annotated[float, Option(min=1, help="Of one upload or one call.")] = 4 * 3600.0,
    idle_seconds: Annotated[
        float, Option(min=0.1, help="A client that sends nothing for this long is dropped.")
    ] = 15.0,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
) -> None:
    """Serve HTTP, WebSocket, Twilio and Asterisk, and a web page."""
    given = {name: value for name, value in locals().items() if value is not None and name not in ("model", "device")}
    from ulimi.server import run

    run(ulimi.load(model, device=device), **given | {"prior": ",".join(prior or [])})
