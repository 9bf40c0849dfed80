"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ulimi.common import codes, effort
from ulimi.common.errors import UsageError
from ulimi.inference import options as recognition

Corpora = Annotated[
    list[Path],
    Argument(
        metavar="CORPUS...",
        help="A folder of languages, a table, Common Voice, Kaldi, NeMo, lhotse, Parquet or WebDataset.",
        readable=False,
    ),
]
ModelFile = Annotated[
    Path | None, Option("--model", "-m", metavar="MODEL", help="A model file.  [default: built in]", readable=False)
]
OutputModel = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
OutputFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
Force = Annotated[bool, Option("--force", help="Replace the output, if it exists.")]
Languages = Annotated[
    list[str] | None, Option(metavar="sw,en", help="The only candidates; other speech is unknown. May be repeated.")
]
Prior = Annotated[
    list[str] | None, Option(metavar="en=0.6", help="A language's share of the calls; the others divide the rest.")
]
Region = Annotated[str | None, Option(metavar="CC", help="A country, such as ZA, whose languages are likelier.")]
ClosedSet = Annotated[bool, Option("--closed-set", help="The speech is sure to be a candidate: never say unknown.")]
LabelMap = Annotated[
    Path | None,
    Option(metavar="MAP", help="Renames labels: a table with from and to columns, or pairs such as old=new."),
]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, max=4096, metavar="N", help="Cores to use.  [default: all]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Device = Annotated[
    Literal["cpu", "cuda", "coreml", "directml"] | None, Option(help="Where the encoder runs.  [default: the CPU]")
]
Target = Annotated[float, Option(help="A live verdict is final at this probability.")]
MaxSpeech = Annotated[float, Option(help="A live verdict is final after this many seconds of speech.")]
Deadline = Annotated[float, Option(help="A live verdict is final after this many seconds of audio.")]
MaxSilence = Annotated[
    float, Option(metavar="SECONDS", help="A call that has had speech gets its final verdict after this much quiet.")
]
MinProbability = Annotated[
    float | None,
    Option(
        min=0,
        max=1,
        metavar="P",
        help="Below this no language is named; 0 always guesses.  [default: the model's own]",
    ),
]
Effort = Annotated[
    effort.Effort | None,
    Option(case_sensitive=False, help=f"How much the built-in model computes.  [default: {effort.DEFAULT_EFFORT}]"),
]
Codes = Annotated[
    codes.Codes | None, Option(case_sensitive=False, help="How languages are written.  [default: the model's labels]")
]
Fallback = Annotated[
    str | None, Option(metavar="LANG", help="The language to give where none is named. The status still says why.")
]
Resume = Annotated[bool, Option("--resume", help="Skip what the output has, and retry its errors.")]
Track = Annotated[
    str, Option(metavar="default|all|N", help="The audio track of a file that has several, counted from 0.")
]
Channel = Annotated[
    int | None, Option(min=0, metavar="N", help="Hear only this channel, counted from 0.  [default: each talker's]")
]
ShortestTurn = Annotated[float, Option(metavar="SECONDS", help="The briefest change of language to look for.")]
Listen = Annotated[
    str | None,
    Option(metavar="SECONDS|all", help="How much of a long file's speech to sample.  [default: until it is sure]"),
]
TableOrJson = Annotated[Literal["table", "json"], Option("--format", case_sensitive=False)]


def parse_listen(text: str | None) -> recognition.Listen:
    """The value of --listen, as the library takes it."""
    if text is None:
        return None
    if text.strip().lower() == "all":
        return "all"
    try:
        recognition.check_listen(seconds := float(text))
    except (ValueError, UsageError):
        remedy = f"Give all, or a number of seconds from {recognition.MIN_LISTEN_SECONDS}"
        raise UsageError(f"--listen is {text!r:.40}. {remedy}") from None
    return seconds


def parse_track(text: str) -> recognition.Track:
    """The value of --track, as the library takes it."""
    match text.strip().lower():
        case "default":
            return "default"
        case "all":
            return "all"
        case number if number.isdecimal() and len(number) < 10:
            return int(number)
    raise UsageError(f"--track is {text!r:.40}. Give default, all, or a track's number from 0")
