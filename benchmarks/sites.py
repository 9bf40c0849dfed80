"""Stand-ins for a user's own lines: speakers that the general model never heard, through a GSM codec."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

import left_out
import soundfile
from common import CORPUS, mono, work_folder
from scipy.signal import butter, sosfilt

import ulimi
from ulimi.runtime import cache

RATE = 8000
_LINE = butter(4, [300, 3400], "bandpass", fs=RATE, output="sos")
_LEARNT_SOURCES = ("lrsc", "alffa", "slr54", "alphanumeric", "ammi", "cv-tw", "cv15", "igbo", "bibletts")
_UNHEARD_LISTS = ("more", "commonvoice-test", "voxlingua-test", "field-test")


@dataclass(frozen=True)
class Site:
    lists: tuple[str, ...]
    languages: str
    seconds: float
    """The most of each clip that is used."""
    clips: int = 32
    """The most of each language."""
    in_respin: bool = False


SITES = {
    "tuning": Site(("vox14-train",), "", 2.5, 24),
    "respin": Site(("more",), "bho bn hne kn mag mai mr te", 10, 40, in_respin=True),
    "Indian": Site(_UNHEARD_LISTS, "as bn hi ml or pa ta ur", 5),
    "African": Site(_UNHEARD_LISTS, "en kab lg rw sw xh", 5),
}


def general_model():
    """The built-in model, without the sources of any site."""
    sources = {clip.source for clip in ulimi.read_corpus(CORPUS / "more.tsv").clips} | {"field", "voxlingua"}
    return left_out.without(sources=[each for each in sources if not each.startswith(_LEARNT_SOURCES)])


def _originals(site):
    """A clip of each speaker in turn."""
    speakers = defaultdict(lambda: defaultdict(list))
    for name in site.lists:
        for clip in ulimi.read_corpus(CORPUS / f"{name}.tsv").clips:
            source = clip.source or name
            is_wanted = not site.languages or clip.language in site.languages.split()
            # Only the African sources' English is in an African accent.
            is_foreign = site.languages and clip.language == "en" and source not in ("plh", "phq9")
            is_learnt = source.startswith(_LEARNT_SOURCES)
            if is_wanted and (source == "respin") == site.in_respin and not (is_foreign or is_learnt):
                speakers[clip.language][clip.speaker].append(clip)
    for _, own in sorted(speakers.items()):
        in_turn = filter(None, itertools.chain(*itertools.zip_longest(*own.values())))
        yield from itertools.islice(in_turn, site.clips)


def site_clips(name):
    """The site's labelled clips, as files that are kept for the next run."""
    (folder := work_folder() / "sites" / name).mkdir(parents=True, exist_ok=True)
    site, clips = SITES[name], []
    for clip in _originals(site):
        path = folder / f"{cache.digest(clip.path.relative_to(CORPUS), site.seconds)[:12]}.wav"
        if not path.exists():
            samples = sosfilt(_LINE, mono(clip.path, RATE)[: round(site.seconds * RATE)])
            soundfile.write(path, 0.5 * samples / abs(samples).max(), RATE, "GSM610")
        clips.append(replace(clip, path=path, source=None, origin=None))
    return clips
