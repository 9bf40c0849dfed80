"""Build the lists for the benchmarks and the built-in model's plan, from public releases that you have downloaded.

docs/reproducing.md says what to download, and how these lists differ from those behind the published figures.
"""

import argparse
import hashlib
import heapq
import sys
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import soundfile

from ulimi.common.errors import CorpusError, UlimiError
from ulimi.common.languages import base_code
from ulimi.runtime.files import atomic_path, write_table
from ulimi.runtime.folders import claim_folder

CV21 = "ar as de dv en es fa fr hi ja kab lg nl pa pt ru rw ta tr vi zh".split()  # noqa: SIM905
CV_OTHERS = (  # noqa: SIM905
    "br ca cnh cs cv cy el eo et eu fi fy ga hsb hu id it ka ky lt lv mn mt or pl rm ro sah sl sv th tt yue"
).split()
CV_LOCALES = {
    "fy": "fy-NL",
    "ga": "ga-IE",
    "pa": "pa-IN",
    "rm": "rm-sursilv",
    "sv": "sv-SE",
    "yue": "zh-HK",
    "zh": "zh-CN",
}
CV_DRAWN, CV_TRAIN, CV_TEST = 100, 60, 20  # clips of each language

VOX14 = "ar da de en es et fa fi fr hy lv nl sv tr".split()  # noqa: SIM905
VOX_OTHERS = "az el hr hu is it ja lt mk no pl pt ru sl sr uk ur zh".split()  # noqa: SIM905
VOX_TRAIN, VOX_TEST = 50, 25  # clips of each language
VOX_VIDEO_END = "__U__"  # a file is <video>__U__S<speaker in it>---<start>-<end>.wav

FLEURS_LANGUAGES, FLEURS_CLIPS = 102, 15
TEST_SHARE = 1 / 3  # the most of a language's clips


class Recording(NamedTuple):
    name: str
    """Its file's name in the release."""
    language: str
    speaker: str
    read: Callable[[], bytes]


Lists = dict[str, list[Recording]]


def shuffled(text: str) -> str:
    """A sort key that looks random, and is the same on every machine."""
    return hashlib.sha256(text.encode()).hexdigest()


def by_speaker(recordings: Iterable[Recording]) -> list[list[Recording]]:
    """Those with the fewest clips first, so that a short list has many voices."""
    own = defaultdict(list)
    for recording in recordings:
        own[recording.speaker].append(recording)
    return [own[speaker] for speaker in sorted(own, key=lambda speaker: (len(own[speaker]), shuffled(speaker)))]


def at_least(count: int, recordings: Iterable[Recording]) -> list[Recording]:
    """Whole speakers, until there are `count` clips or no more."""
    taken: list[Recording] = []
    for own in by_speaker(recordings):
        taken += own if len(taken) < count else []
    return taken


def divide(languages: Sequence[list[Recording]], train_clips: int, test_clips: int) -> tuple[list[Recording], ...]:
    """A training list and a test list. A speaker who is tested in any language is trained on in none."""
    test = []
    for own in languages:
        room = min(test_clips, int(len(own) * TEST_SHARE))
        for number, clips in enumerate(by_speaker(own)[:-1]):  # one speaker is always left to train on
            room -= len(clips)
            test += clips if room >= 0 or number == 0 else []
    tested = {recording.speaker for recording in test}
    rest = ([recording for recording in own if recording.speaker not in tested] for own in languages)
    return [recording for own in rest for recording in at_least(train_clips, own)], test


def only(languages: Sequence[str], recordings: Iterable[Recording]) -> list[Recording]:
    return [recording for recording in recordings if recording.language in languages]


def near(root: Path, pattern: str) -> list[Path]:
    """Matches in `root` or one folder down, since each release unpacks into a folder of its own."""
    return sorted([*root.glob(pattern), *root.glob(f"*/{pattern}")])


def validated_clips(table: Path) -> Iterator[tuple[str, str]]:
    """Each row's file name and speaker. It is read line by line, since English has millions."""
    with table.open(encoding="utf-8-sig", errors="replace") as lines:
        header = next(lines, "").rstrip("\n").split("\t")
        if not {"path", "client_id"} <= {*header}:
            raise CorpusError(f"{table} has no path and client_id columns. Unpack the release again")
        for line in lines:
            row = dict(zip(header, line.rstrip("\n").split("\t"), strict=False))
            if row.get("path", "").endswith(".mp3"):  # a sentence may hold a line break
                yield row["path"], row["client_id"]


def common_voice(root: Path) -> Lists:
    languages = []
    for language in sorted(CV21 + CV_OTHERS):
        tables = near(root, f"{CV_LOCALES.get(language, language)}/validated.tsv")
        if len(tables) > 1:
            raise CorpusError(f"{tables[0]} and {tables[1]} are of two releases. Give the folder of one")
        for table in tables:
            drawn = heapq.nsmallest(CV_DRAWN, validated_clips(table), key=lambda row: shuffled(row[0]))
            clips = table.with_name("clips")
            languages.append([Recording(name, language, speaker, (clips / name).read_bytes) for name, speaker in drawn])
    if not languages:
        raise CorpusError(f"{root} has no <locale>/validated.tsv. Unpack Common Voice, and give that folder")
    train, test = divide(languages, CV_TRAIN, CV_TEST)
    everyone = {"commonvoice-train": train, "commonvoice-test": test}
    return everyone | {"cv21-train": only(CV21, train), "cv21-test": only(CV21, test)}


def voxlingua(root: Path) -> Lists:
    root = next((path for path in (root / "dev.zip", root / "dev") if path.exists()), root)
    if root.is_dir():
        files = [(path, path.read_bytes) for path in near(root, "*/*.wav")]
    else:
        archive = zipfile.ZipFile(root)
        files = [(PurePosixPath(name), zipfile.Path(archive, name).read_bytes) for name in archive.namelist()]
    recordings = [
        Recording(path.name, path.parent.name, path.name.partition(VOX_VIDEO_END)[0], read)
        for path, read in files
        if VOX_VIDEO_END in path.name and not path.name.startswith(".")
    ]
    if not recordings:
        raise CorpusError(f"{root} has no <language>/<video>{VOX_VIDEO_END}*.wav. Give VoxLingua107's dev.zip")
    train, test = divide([only([language], recordings) for language in VOX14], VOX_TRAIN, VOX_TEST)
    trained = {recording.speaker for recording in train}
    unseen = [recording for recording in recordings if recording.speaker not in trained]
    others = [recording for language in VOX_OTHERS for recording in at_least(VOX_TEST, only([language], unseen))]
    return {"vox14-train": train, "vox14-test": test, "voxlingua-test": test + others}


def fleurs_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of each recording in one language's dev.tar.gz, or in the folder that it unpacks to."""
    if path.is_dir():
        yield from ((file.name, file.read_bytes()) for file in path.glob("[!.]*.wav"))
        return
    try:
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                if member.isfile() and (file := PurePosixPath(member.name)).match("[!.]*.wav"):
                    yield file.name, archive.extractfile(member).read()
    except tarfile.TarError as error:
        raise CorpusError(f"{path} is damaged ({error}). Download it again") from error


def fleurs(root: Path) -> Lists:
    sources = {path.parents[1].name: path for name in ("dev.tar.gz", "dev") for path in near(root, f"*/audio/{name}")}
    if not sources:
        raise CorpusError(f"{root} has no data/<language>/audio/dev.tar.gz. Give the folder that FLEURS is in")
    recordings = []
    for locale, path in sorted(sources.items()):
        language = base_code(locale.partition("_")[0]) or locale
        drawn = heapq.nsmallest(FLEURS_CLIPS, fleurs_files(path), key=lambda file: shuffled(file[0]))
        recordings += [Recording(name, language, "", lambda data=data: data) for name, data in drawn]
    return {"fleurs": recordings}


def copy_audio(recording: Recording, out: Path, source: str) -> list[str]:
    """The recording's row in a list. Its speaker is hashed, as Common Voice's ids are 128 characters long."""
    speaker = shuffled(recording.speaker)[:12] if recording.speaker else ""
    path = PurePosixPath(source, recording.language, speaker, PurePosixPath(recording.name).name)
    data = recording.read()
    with atomic_path(out / path, durable=False) as scratch:
        scratch.write_bytes(data)
    return [str(path), recording.language, speaker, f"{soundfile.info(out / path).duration:.2f}"]


RELEASES = {"commonvoice": common_voice, "fleurs": fleurs, "voxlingua": voxlingua}
LANGUAGES = {"cv21": CV21, "commonvoice": CV21 + CV_OTHERS, "vox14": VOX14, "voxlingua": VOX14 + VOX_OTHERS}


def describe(name: str, recordings: Sequence[Recording]) -> str:
    """One line, which says where the list falls short of the published one."""
    found = {recording.language for recording in recordings}
    line = f"{name}.tsv: {len(recordings)} clips in {len(found)} languages"
    if name == "fleurs":
        return f"{line} of {FLEURS_LANGUAGES}"
    lacking = sorted({*LANGUAGES[name.partition("-")[0]]} - found)
    return f"{line}; it lacks {' '.join(lacking)}" if lacking else line


def build(out: Path, source: str, root: Path) -> None:
    try:
        lists = RELEASES[source](root)
        rows = {each: copy_audio(each, out, source) for each in {each for own in lists.values() for each in own}}
    except (OSError, zipfile.BadZipFile, zlib.error, soundfile.LibsndfileError) as error:
        raise CorpusError(f"cannot read {root} ({error}). Check the path, or download and unpack it again") from error
    for name, recordings in lists.items():
        write_table(
            out / f"{name}.tsv", [["path", "language", "speaker", "seconds"], *sorted(map(rows.get, recordings))]
        )
        print(describe(name, recordings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder for the lists and copies of their audio")
    parser.add_argument("--commonvoice", type=Path, metavar="FOLDER", help="an unpacked release")
    parser.add_argument("--fleurs", type=Path, metavar="FOLDER", help="with data/<language>/audio/dev.tar.gz")
    parser.add_argument("--voxlingua", type=Path, metavar="ZIP", help="dev.zip, or the folder that it unpacks to")
    arguments = parser.parse_args()
    if not (roots := {source: root for source in RELEASES if (root := getattr(arguments, source))}):
        parser.error("give at least one release")
    try:
        claim_folder(arguments.out, "public lists")
        for source, root in roots.items():
            build(arguments.out, source, root)
    except UlimiError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
