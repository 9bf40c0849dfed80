"""The commands that name languages: identify and segment."""

import functools
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import ulimi
from ulimi.cli import options, rows, timelines
from ulimi.cli.defaults import given
from ulimi.cli.destination import Destination, run_settings
from ulimi.cli.output import fail_with, print_notes
from ulimi.common.errors import UsageError
from ulimi.common.wording import counted
from ulimi.inference.options import RecognitionKeywords, RecognitionOptions
from ulimi.inference.results import Result, Timeline
from ulimi.inference.stopping import StoppingRule
from ulimi.runtime.blas import one_blas_thread
from ulimi.runtime.progress import show_progress

if TYPE_CHECKING:
    from ulimi.audio.sources import Source

_LIVE = "With --live: "
_DEFAULT_TRACK = "default"


def _source(name: str) -> "Source":
    from ulimi.audio.sources import Upload

    if name == "-" and sys.stdin is None:
        raise UsageError("standard input is closed. Pipe audio into it, or name a file")
    return Upload(sys.stdin.buffer, name) if name == "-" else name


def _check_scheduler(scheduler: str | None, audio: list[str]) -> None:
    if scheduler and "-" in audio:
        raise UsageError("--scheduler needs files that its workers can read. Save standard input to a file first")


def identify(
    audio: Annotated[
        list[str],
        Argument(
            metavar="AUDIO...",
            help="Files, folders, shards, lists, addresses, or - for standard input. Put -- before a leading dash.",
        ),
    ],
    model: options.ModelFile = None,
    languages: options.Languages = None,
    prior: options.Prior = None,
    region: options.Region = None,
    closed_set: options.ClosedSet = False,
    min_probability: options.MinProbability = RecognitionOptions.min_probability,
    effort: options.Effort = None,
    shortest_turn: options.ShortestTurn = RecognitionOptions.shortest_turn,
    track: options.Track = _DEFAULT_TRACK,
    channel: options.Channel = None,
    listen: options.Listen = None,
    codes: options.Codes = None,
    fallback: options.Fallback = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Languages to show in a table or CSV. JSON has all.")] = 1,
    form: Annotated[rows.Format | None, Option("--format", case_sensitive=False, help="[default: table]")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here: .csv, or JSON.")] = None,
    resume: options.Resume = False,
    allow_addresses: Annotated[
        bool, Option("--allow-addresses", help="Fetch the addresses that a list gives, such as s3://calls/a.wav.")
    ] = False,
    write_list: Annotated[
        Path | None, Option(metavar="FILE", help="Write the lists' own rows with their languages: .csv or .tsv.")
    ] = None,
    force: options.Force = False,
    live: Annotated[bool, Option("--live", help="Give verdicts while a pipe is still open.")] = False,
    rate: Annotated[int | None, Option(metavar="HZ", help=f"{_LIVE}the rate of raw samples.")] = None,
    encoding: Annotated[Literal["s16le", "mulaw", "alaw"] | None, Option(help=f"{_LIVE}of raw samples.")] = None,
    target: options.Target = StoppingRule.target,
    max_speech: options.MaxSpeech = StoppingRule.max_speech,
    deadline: options.Deadline = StoppingRule.deadline,
    max_silence: options.MaxSilence = StoppingRule.max_silence,
    follow: Annotated[bool, Option("--follow", help=f"{_LIVE}carry on, and report changes of language.")] = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
) -> None:
    """Name the language of each recording."""
    from ulimi.corpus.reading import is_list

    if write_list and (output or form or resume or live):
        raise UsageError("--write-list takes the place of --output, --format, --resume and --live. Leave them out")
    if force and not write_list:
        raise UsageError("--force goes with --write-list. To carry on in an --output, add --resume")
    form = form or ("table" if output is None else "csv" if output.suffix.lower() == ".csv" else "json")
    if live and (len(audio) > 1 or resume):
        raise UsageError("--live takes one stream, and no --resume. Give - for standard input")
    if not live and (rate or encoding or follow):
        raise UsageError("--rate, --encoding and --follow go with --live. Add it")
    if live and listen is not None:
        raise UsageError("--listen is for a whole file. With --live, give --max-speech")
    if live and channel is not None:
        raise UsageError("--channel is for a whole file. With --live, each talker gets a verdict")
    if live and fallback is not None:
        raise UsageError("--fallback is for a whole file. With --live, choose one where the verdict has no language")
    _check_scheduler(scheduler, audio)
    destination, chosen_track = Destination(output, form, resume), options.parse_track(track)
    seconds = options.parse_listen(listen)
    loaded = ulimi.load(model, **given(device=device, effort=effort))
    asked = RecognitionKeywords(
        languages=languages,
        prior=prior,
        region=region,
        closed_set=closed_set,
        min_probability=min_probability,
        codes=codes,
        fallback=fallback,
        shortest_turn=shortest_turn,
    )
    settings = run_settings(loaded, asked, chosen_track, seconds, channel)  # a wrong option fails here
    rule = StoppingRule(target=target, max_speech=max_speech, deadline=deadline, max_silence=max_silence)
    if not scheduler:  # a cluster's workers fetch their own encoders
        loaded.download()
        loaded.warm_up(None if live else "fast")  # a file may never need the larger encoders

    heard: dict[str, Any] = {"track": chosen_track, "channel": channel, "listen": seconds, **asked}
    heard |= {"allow_addresses": allow_addresses}
    if write_list:
        with show_progress():
            found = ulimi.identify_list(
                audio, write_list, model=loaded, force=force, jobs=jobs, scheduler=scheduler, **heard
            )
        print_notes([f"wrote {counted(len(found), 'row')} to {write_list}"])
        fail_with([str(result.message) for result in found if result.status == "error"])
        return

    def results(finished: Iterable[str]) -> Iterable[Result]:
        if live:
            from ulimi.inference.live.pipe import pipe_verdicts

            new_stream = functools.partial(loaded.stream, follow=follow, **asked, **asdict(rule))
            return pipe_verdicts(new_stream, audio[0], rate, encoding, chosen_track)
        return loaded.identify_all(map(_source, audio), skip=finished, jobs=jobs, scheduler=scheduler, **heard)

    writer = rows.ResultWriter(form, top, has_lists=form == "csv" and any(map(is_list, audio)))
    with one_blas_thread():
        statuses = destination.write(results, writer, None if live else settings)
    raise typer.Exit(int("error" in statuses))


def segment(
    audio: Annotated[
        list[str], Argument(metavar="AUDIO...", help="Files, folders, shards, addresses, or - for standard input.")
    ],
    model: options.ModelFile = None,
    languages: options.Languages = None,
    prior: options.Prior = None,
    region: options.Region = None,
    closed_set: options.ClosedSet = False,
    min_probability: options.MinProbability = RecognitionOptions.min_probability,
    effort: options.Effort = None,
    shortest_turn: options.ShortestTurn = RecognitionOptions.shortest_turn,
    track: options.Track = _DEFAULT_TRACK,
    channel: options.Channel = None,
    spans: Annotated[
        Path | None, Option(metavar="FILE", help="Name these stretches, and find no turns: SRT, WebVTT, RTTM or JSON.")
    ] = None,
    form: Annotated[timelines.Format | None, Option("--format", case_sensitive=False, help="[default: table]")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write here: .csv, .rttm, .vtt, .srt, or JSON.")
    ] = None,
    resume: options.Resume = False,
    codes: options.Codes = None,
    fallback: options.Fallback = None,
    split: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the segments as audio, by language, with a list.")
    ] = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
) -> None:
    """Say which language is spoken when."""
    from ulimi.audio.folders import holds_many
    from ulimi.corpus.spans import read_spans
    from ulimi.runtime.cache import digest

    form, is_batch = form or timelines.format_for(output), len(audio) > 1 or holds_many(audio[0])
    if (split or spans) and (is_batch or resume or scheduler):
        raise UsageError("--split and --spans take one recording, and no --resume or --scheduler. Run once for each")
    if is_batch and form in timelines.ONE_RECORDING_FORMATS:
        raise UsageError(f"the format {form} holds one recording. Give one, or choose csv, json or rttm")
    _check_scheduler(scheduler, audio)
    destination = Destination(output, form, resume)
    loaded, chosen_track = ulimi.load(model, **given(device=device, effort=effort)), options.parse_track(track)
    asked = RecognitionKeywords(
        languages=languages,
        prior=prior,
        region=region,
        closed_set=closed_set,
        min_probability=min_probability,
        codes=codes,
        fallback=fallback,
        shortest_turn=shortest_turn,
    )
    settings = run_settings(loaded, asked, chosen_track, channel=channel)  # a wrong option fails here
    stretches = None if spans is None else read_spans(spans, audio[0])
    settings["--spans"] = digest(stretches) if stretches else None
    if stretches == []:
        print_notes([f"{spans} has no spans"])
    if not scheduler:
        loaded.download()
    heard: dict[str, Any] = {"track": chosen_track, "channel": channel, "jobs": jobs, **asked}

    def found(finished: Iterable[str]) -> Iterable[Timeline]:
        if not (split or spans):
            return loaded.segment_all(map(_source, audio), skip=finished, scheduler=scheduler, **heard)
        source = _source(audio[0])
        if split:
            segments = ulimi.split_languages(source, split, model=loaded, spans=stretches, force=force, **heard)
        else:
            segments = loaded.segment(source, spans=stretches, **heard)
        return [Timeline(audio[0], segments)]

    with one_blas_thread():
        has_errors = timelines.TimelineWriter(destination, form, is_batch, stretches).write(found, settings)
    raise typer.Exit(int(has_errors))
