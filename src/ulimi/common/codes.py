"""Writing a language in the code that another tool wants."""

import functools
from collections.abc import Sequence
from typing import Literal, get_args

from ulimi.common.errors import UsageError
from ulimi.common.languages import base_code, code_of, find_language, match, name_of, shared_macrolanguage

Codes = Literal["bcp47", "iso639-2", "iso639-3", "whisper"]

_WHISPER_LANGUAGES = frozenset(
    """af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr ht hu hy
    id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps pt ro ru sa sd
    si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh""".split()  # noqa: SIM905
)
_WHISPER_SPELLINGS = {"jv": "jw", "fil": "tl", "nb": "no"}
_ISO_639_3_IMPORT = "2009"
"""In that year IANA's registry, which until then held ISO 639-1 and 639-2, took in ISO 639-3."""
_LATER_ISO_639_2 = ("cnr", "zgh")


def check_codes(codes: str | None) -> None:
    if codes not in (None, *get_args(Codes)):
        raise UsageError(f"the codes {codes!r:.40} are not known. Give one of {', '.join(get_args(Codes))}")


@functools.cache
def _iso_639_2_languages() -> frozenset[str]:
    """As BCP 47 writes them."""
    from langcodes.registry_parser import parse_registry

    languages = (entry for entry in parse_registry() if entry.get("Type") == "language")
    return frozenset([*(each["Subtag"] for each in languages if each["Added"] < _ISO_639_3_IMPORT), *_LATER_ISO_639_2])


@functools.lru_cache(maxsize=4096)
def written_as(label: str, codes: Codes | None) -> str:
    """`label` in those codes. It stays as it is if `codes` is None, or if it is a name of the user's own.

    ISO 639-2 is the bibliographic form, as in `fre` and `ger`. A language that it lacks takes the code of its
    macrolanguage or, with none, its ISO 639-3 code. A language that Whisper lacks keeps its BCP 47 code.
    """
    if codes is None or not (base := base_code(label)):
        return label
    import langcodes
    from langcodes.data_dicts import MACROLANGUAGES

    if codes == "bcp47":
        return code_of(label) or label
    if codes == "whisper":
        base = base if len(base) == 2 else shared_macrolanguage(base) or base
        return _WHISPER_SPELLINGS.get(base, base)
    if codes == "iso639-2" and len(base) == 3 and base in MACROLANGUAGES and base not in _iso_639_2_languages():
        base = MACROLANGUAGES[base]
    return langcodes.Language.get(base, normalize=False).to_alpha3("B" if codes == "iso639-2" else "T")


def is_accepted(label: str, codes: Codes | None) -> bool:
    """Whether the tool that wants those codes takes this language. Only Whisper refuses any."""
    return codes != "whisper" or written_as(label, codes) in _WHISPER_LANGUAGES


def check_accepted(labels: Sequence[str], codes: Codes | None) -> None:
    """Refuse languages that the user has asked for, and that the tool which wants those codes would refuse."""
    if refused := [label for label in labels if not is_accepted(label, codes)]:
        raise UsageError(f"Whisper has no code for {name_of(refused[0])}. Leave it out, or choose other codes")


def fallback_code(language: str, known: Sequence[str], codes: Codes | None) -> str:
    """Return a fallback as results write it. It is one of a model's `known` labels, or any language with a code."""
    label = match(language.strip(), known) or code_of(language) or find_language(language, known)
    check_accepted([label], codes)
    return written_as(label, codes)
