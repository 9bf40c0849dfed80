"""The commands that name languages: identify and segment."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import ulimi
from ulimi.cli import options, rows
from ulimi.cli.output import print_json, print_notes, print_table, printable
from ulimi.common.errors import UsageError
from ulimi.common.wording import counted
from ulimi.inference.stopping import StoppingRule
from ulimi.runtime.progress import show_progress, track

if TYPE_CHECKING:
    from ulimi.audio.decode import Source

_LIVE = "With --live: "


def _source(name: str) -> "Source":
    from ulimi.audio.decode import Upload

    if name == "-" and sys.stdin is None:
        raise UsageError("standard input is closed. Pipe audio into it, or name a file")
    return Upload(sys.stdin.buffer, name) if name == "-" else name


def identify(
    audio: Annotated[
        list[str],
        Argument(
            metavar="AUDIO...",
            help="Files, folders, or - for standard input. Put -- before a name that starts with a dash.",
        ),
    ],
    model: options.ModelFile = None,
    languages: options.Languages = None,
    prior: options.Prior = None,
    closed_set: options.ClosedSet = False,
    top: Annotated[int, Option(min=1, metavar="N", help="Languages to show in a table or CSV. JSON has all.")] = 1,
    form: Annotated[rows.Format | None, Option("--format", case_sensitive=False, help="[default: table]")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here: .csv, or JSON.")] = None,
    resume: Annotated[bool, Option("--resume", help="Skip the files that the output already has.")] = False,
    live: Annotated[bool, Option("--live", help="Give verdicts while a pipe is still open.")] = False,
    rate: Annotated[int | None, Option(metavar="HZ", help=f"{_LIVE}the rate of raw samples.")] = None,
    encoding: Annotated[Literal["s16le", "mulaw", "alaw"] | None, Option(help=f"{_LIVE}of raw samples.")] = None,
    target: options.Target = StoppingRule.target,
    max_speech: options.MaxSpeech = StoppingRule.max_speech,
    deadline: options.Deadline = StoppingRule.deadline,
    follow: Annotated[bool, Option("--follow", help=f"{_LIVE}carry on, and report changes of language.")] = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "cpu",
) -> None:
    """Name the language of each recording."""
    form = form or ("table" if output is None else "csv" if output.suffix.lower() == ".csv" else "json")
    if live and (len(audio) > 1 or resume):
        raise UsageError("--live takes one stream, and no --resume. Give - for standard input")
    if not live and (rate or encoding or follow):
        raise UsageError("--rate, --encoding and --follow go with --live. Add it")
    if (resume and not output) or (scheduler and "-" in audio):
        raise UsageError("--resume needs --output, and --scheduler needs files that its workers can read")
    if output and output.is_file() and output.stat().st_size and not resume:
        raise UsageError(f"{output} exists. Add --resume to carry on in it, or choose another name")
    loaded = ulimi.load(model, device=device)
    asked: dict[str, Any] = {"languages": languages, "prior": ",".join(prior or []), "closed_set": closed_set}
    if live:
        asked |= {"target": target, "max_speech": max_speech, "deadline": deadline, "follow": follow}
        results: Iterator[ulimi.Result] = _verdicts(loaded, audio[0], rate, encoding, asked)
    else:
        loaded.recognizer(**asked)  # a wrong option must not cost the output's last row
        skip = rows.resume(output, form) if output and resume and output.exists() else ()
        results = loaded.identify_all(map(_source, audio), **asked, skip=skip, jobs=jobs, scheduler=scheduler)
    if not scheduler:
        loaded.warm_up()

    statuses: Counter[str] = Counter()
    with contextlib.ExitStack() as stack:
        sink = sys.stdout
        if output:
            output.parent.mkdir(parents=True, exist_ok=True)
            sink = stack.enter_context(output.open("a", 1, "utf-8", "surrogateescape", newline="\n"))
            stack.enter_context(show_progress())
        if rows.header(form) and not (output and output.stat().st_size):
            print(rows.header(form), file=sink)
        for result in track(results, "Identifying", None):
            print(rows.line(result, form, top), file=sink)
            statuses[result.status] += 1
    if output:
        parts = "".join(f", {count} {status}" for status, count in statuses.most_common())
        print_notes([f"wrote {counted(statuses.total(), 'result')} to {output}{parts}"])
    raise typer.Exit(int("error" in statuses))


def _verdicts(
    model: "ulimi.Model", name: str, rate: int | None, encoding: Any, asked: dict[str, Any]
) -> "Iterator[ulimi.Verdict]":
    from ulimi.audio.live import decode_pipe
    from ulimi.audio.resample import PHONE_RATE, WIDE_RATE

    with open(0 if name == "-" else name, "rb", closefd=name != "-") as pipe:
        raw = (rate or encoding) and not pipe.peek(4).startswith(b"RIFF")
        stream = model.stream((rate or PHONE_RATE) if raw else WIDE_RATE, encoding=encoding or "s16le", **asked)
        chunks: Iterator[Any] = iter(lambda: pipe.read1(3200), b"") if raw else decode_pipe(pipe)
        for verdict in stream.listen(chunks):
            remark = "changed" if verdict.changed else "final" if verdict.final else "so far"
            yield replace(verdict, path=name, message=f"{remark}, at {verdict.call_seconds:.1f} s")


def segment(
    audio: Annotated[str, Argument(help="A file, or - for standard input.")],
    model: options.ModelFile = None,
    languages: options.Languages = None,
    prior: options.Prior = None,
    closed_set: options.ClosedSet = False,
    form: Annotated[Literal["table", "json", "rttm", "audacity"], Option("--format", case_sensitive=False)] = "table",
    device: options.Device = "cpu",
) -> None:
    """Say which language is spoken when."""
    loaded = ulimi.load(model, device=device)
    segments = loaded.segment(_source(audio), languages=languages, prior=",".join(prior or []), closed_set=closed_set)
    if not segments:
        print_notes([f"{audio} holds no speech"])
    elif form == "table":
        cells = (
            [f"{s.start:.2f}", f"{s.end:.2f}", s.channel, s.language or "unknown", f"{s.probability:.2f}"]
            for s in segments
        )
        print_table([["start", "end", "channel", "language", "probability"], *cells])
    for each in segments:
        if form == "json":
            print_json(asdict(each))
        elif form == "rttm":
            print(each.rttm(printable(Path(audio).stem)))
        elif form == "audacity":
            print(each.audacity())
