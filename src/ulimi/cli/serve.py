"""The `serve` command."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, get_args

from typer import Option

from ulimi import server
from ulimi.cli import options
from ulimi.cli.defaults import given
from ulimi.inference.options import RecognitionOptions
from ulimi.inference.stopping import StoppingRule
from ulimi.server.config import CALLS_PER_CORE, CORES_PER_WORKER, LogFormat, ServerConfig


def _with_environment_variables(command: Callable[..., None]) -> Callable[..., None]:
    """Let ULIMI_<OPTION> give each option. The options are copied, since other commands share some of them."""
    for name, annotation in command.__annotations__.items():
        if name != "return":
            kind, option = map(copy.copy, get_args(annotation))
            variables = filter(None, [f"ULIMI_{name.upper()}", option.envvar])
            # For a Service named ulimi, Kubernetes sets ULIMI_PORT to an address such as tcp://10.0.0.7:8000.
            option.envvar = [each for each in variables if not os.environ.get(each, "").startswith("tcp://")]
            command.__annotations__[name] = Annotated[kind, option]
    return command


@_with_environment_variables
def serve(
    model: options.ModelFile = None,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = ServerConfig.host,
    port: Annotated[int, Option(metavar="PORT", help="The port for HTTP and WebSockets.")] = ServerConfig.port,
    token: Annotated[str | None, Option(help="Clients send it as a bearer token, or as a password.")] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A name that a proxy serves this by.")] = None,
    audiosocket: Annotated[int | None, Option(metavar="PORT", help="The port for Asterisk.")] = None,
    allow_peer: Annotated[list[str] | None, Option(metavar="CIDR", help="Who may connect to AudioSocket.")] = None,
    twilio_url: Annotated[str | None, Option(metavar="URL", help="The wss:// address that Twilio is given.")] = None,
    twilio_token: Annotated[str | None, Option(envvar="TWILIO_AUTH_TOKEN", help="Checks Twilio's signature.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="POST each call's final verdict here.")] = None,
    store: Annotated[
        str | None,
        Option(metavar="FILE|URL", help="Keep verdicts in a file, or at redis://HOST for several machines to share."),
    ] = None,
    collect: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the opening speech of doubtful calls, and of a random share.")
    ] = None,
    collect_share: Annotated[float, Option(help="The share of all calls kept at random.")] = ServerConfig.collect_share,
    collect_mb: Annotated[float, Option(help="Past this size the oldest kept calls go.")] = ServerConfig.collect_mb,
    collect_days: Annotated[float, Option(help="Kept calls are deleted at this age.")] = ServerConfig.collect_days,
    languages: options.Languages = None,
    prior: options.Prior = None,
    region: options.Region = None,
    closed_set: options.ClosedSet = RecognitionOptions.closed_set,
    min_probability: options.MinProbability = RecognitionOptions.min_probability,
    effort: options.Effort = RecognitionOptions.effort,
    target: options.Target = StoppingRule.target,
    max_speech: options.MaxSpeech = StoppingRule.max_speech,
    max_silence: options.MaxSilence = StoppingRule.max_silence,
    deadline: options.Deadline = StoppingRule.deadline,
    max_streams: Annotated[
        int | None, Option(metavar="N", help=f"The most open calls.  [default: {CALLS_PER_CORE} for each core]")
    ] = None,
    max_upload_mb: Annotated[float, Option(help="The largest upload.")] = ServerConfig.max_upload_mb,
    max_audio_seconds: Annotated[float, Option(help="The longest upload or call.")] = ServerConfig.max_audio_seconds,
    idle_seconds: Annotated[
        float, Option(help="A client that sends nothing for this long is dropped.")
    ] = ServerConfig.idle_seconds,
    drain_seconds: Annotated[
        float, Option(help="After SIGTERM, open calls have this long before they get their verdicts so far.")
    ] = ServerConfig.drain_seconds,
    log_format: Annotated[
        LogFormat, Option(case_sensitive=False, help="How each call and request is logged.")
    ] = ServerConfig.log_format,
    workers: Annotated[
        int | None, Option(metavar="N", help=f"Processes.  [default: one for every {CORES_PER_WORKER} cores]")
    ] = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
) -> None:
    """Serve uploads, live calls and a web page.

    Each option can also come from the environment, as ULIMI_LANGUAGES=fr,sw or ULIMI_MAX_SILENCE=2.
    SIGHUP loads the model's file again, with no call dropped.
    """
    chosen = {name: value for name, value in locals().items() if name not in ("model", "workers")}
    server.run(model, workers=workers, **given(**chosen))
