"""Language labels, codes and names. Labels are the user's own text; this module says when two name one language.

langcodes and language_data are imported inside the functions, so that a run which names no language never loads them.
"""

import difflib
import functools
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources

from ulimi.common.errors import UsageError
from ulimi.common.wording import listed

_TAG = re.compile(r"[a-zA-Z]{2,3}([-_][a-zA-Z0-9]{2,8})*")
_LATIN_ACCENTS = re.compile("[\u0300-\u036f]")
_MISSPELLING_SIMILARITY = 0.7
_NEAR_MISS_SIMILARITY = 0.8  # one wrong letter in five

_PLACEHOLDER = re.compile(
    # Nothing but punctuation, as in ? and -
    "|xx+|n a|none|null|nil|blank|empty|missing|undefined|unspecified|unlabell?ed|unidentified|undetermined|unclear"
    "|tb[acd]|to ?do|unk|idk|(don t|dont|do not) know|not (sure|known|applicable|available|set)"
    "|no (idea|label|language)|unknown language|others|skipped|multiple"
    # ISO 639's codes for no single language
    "|und|mul|mis|zxx"
    # Ulimi's own statuses and verdicts, and the answers of the labelling page
    "|ok|unknown|uncertain|no ?speech|error|mixed|match|mismatch|unsure|other|skip"
)
_MISSING_VALUES = ("NA", "NaN", "<NA>", "#REF!", "#VALUE!", "#NAME?")
"""R, pandas and spreadsheets write these. Case matters, since `na` is Nauruan and `nan` is Min Nan."""

_SAME_LANGUAGE = {"nb": "no", "tl": "fil", "zlm": "ms"}
"""Codes that corpora and Whisper use for one language, besides a macrolanguage and its dominant member."""
_AKAN, _TWI = "ak", "tw"
"""CLDR merges Akan with its members. Corpora tell Twi from Fante, so each keeps its code."""
_UNSHARED_MACROLANGUAGES = {"ku", "ms", "no", "sh", "zh"}
"""As a label of speech, each of these means one member: `zh` is Mandarin and does not cover Cantonese."""

_EXTRA_NAMES = {
    "naija": "pcm",
    "nigerianpidginenglish": "pcm",
    "asantetwi": _TWI,
    "akuapemtwi": _TWI,
    "soranikurdish": "ckb",
    "sorani": "ckb",
    "cantonesechinese": "yue",
}
"""Common names that language_data lacks, as `_name_key` writes them."""
_BANTU_PREFIXES = ("chi", "ci", "ichi", "iki", "isi", "ki", "lu", "olu", "se", "shi", "si", "tshi", "xi")
"""Noun-class prefixes that make a language's name from a stem: Xi-tsonga, Tshi-venda."""
_WORDS_FOR_LANGUAGE = {"bahasa": "id", "afaan": "om"}
"""First words that mean "language", with the language in which the rest of the name is written."""


def tidy(label: str) -> str:
    """`label` in one Unicode form, with single spaces and no control characters."""
    visible = "".join(" " if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufeff\u200b" else c for c in label)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def fold(label: str) -> str:
    """A key that is equal for labels that differ only in case or spaces."""
    return tidy(label).casefold().replace(" ", "")


def placeholder(label: str) -> str | None:
    """The word for a label that names no language, such as `?`, `N/A` or `no_speech`; None for any other label.

    The word is in lower case and has spaces for underscores, so `No_Speech` gives `no speech`.
    """
    label = tidy(label)
    words = " ".join(re.findall(r"[^\W_]+", label.casefold()))
    is_placeholder = label in _MISSING_VALUES or (label and _PLACEHOLDER.fullmatch(words))
    return label.casefold().replace("_", " ") if is_placeholder else None


def _without_accents(name: str) -> str:
    return unicodedata.normalize("NFC", _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", name)))


def _name_key(name: str) -> str:
    return fold(_without_accents(name)).replace("-", "").replace("_", "")


def _code_for_name(name: str, written_in: str) -> str | None:
    """The code of the language whose whole name, in the language `written_in`, is `name`."""
    from language_data.names import code_to_names, name_to_code

    code = name_to_code("language", name, written_in) if len(name) > 1 else None
    # The library also matches on a prefix, which would take "Swahili (coast)" for Swahili.
    matched_by_prefix = code and name_to_code("language", name[:-1], written_in) == code
    if matched_by_prefix and fold(name) not in map(fold, code_to_names(code).values()):
        return None
    return code


@functools.cache
def _autonyms() -> dict[str, str]:
    """Codes by the names that languages have in themselves. Names in third languages clash too often to be used."""
    from language_data.name_data import CODE_TO_NAMES

    codes = {
        _name_key(name): code
        for code, names in CODE_TO_NAMES.items()
        for locale, name in names.items()
        if locale.partition("-")[0] == code
    }
    return codes | _EXTRA_NAMES


def _code_for_autonym(name: str) -> str | None:
    """The code for a language's own name, typed with or without its accents."""
    plain = _without_accents(name).casefold()
    if code := _autonyms().get(_name_key(name)) or _code_for_name(plain, "en"):
        return code
    first_word, _, rest = plain.partition(" ")
    if first_word in _WORDS_FOR_LANGUAGE:
        return _code_for_name(rest, _WORDS_FOR_LANGUAGE[first_word])
    for prefix in filter(plain.startswith, _BANTU_PREFIXES):
        code = _code_for_name(plain.removeprefix(prefix).lstrip(" -"), "en")
        if code and _families().get(code) == "Bantu":
            return code
    return None


def _canonical(code: str) -> str:
    """One form for equivalent tags: `pes_Arab` is `fa`, and `cmn_hans_cn` is `zh-CN`."""
    import langcodes

    tag = langcodes.Language.get(code)
    if (macrolanguage := tag.prefer_macrolanguage()).language != _AKAN:
        tag = macrolanguage
    base, *subtags = str(tag).split("-")
    base = _SAME_LANGUAGE.get(base, base)
    if tag.script and tag.script == langcodes.Language.make(base, territory=tag.territory).maximize().script:
        subtags.remove(tag.script)
    return "-".join([base, *subtags])


@functools.lru_cache(maxsize=4096)
def code_of(label: str) -> str | None:
    """The current BCP 47 code for a code, an English name or a language's own name. None for any other text."""
    import langcodes

    label = tidy(label)
    is_tag = bool(_TAG.fullmatch(label)) and langcodes.tag_is_valid(label)
    if is_tag and not label.istitle():  # `ga` is Irish, while `Ga` is the name of a language of Ghana
        return _canonical(label)
    code = _code_for_name(label, "en") or (label if is_tag else _code_for_autonym(label))
    return _canonical(code) if code else None


def base_code(label: str) -> str:
    """The code with no region or script; empty for a label that has none."""
    return (code_of(label) or "").partition("-")[0]


def name_of(label: str) -> str:
    """The English name for a code, and the label itself otherwise."""
    import langcodes

    code = code_of(label)
    if code and _TAG.fullmatch(label) and not label.istitle():
        return langcodes.Language.get(code).display_name()
    return label


def identity(label: str) -> str:
    """A key that is equal for labels of one language, such as `sw`, `SW`, `swh_Latn`, `Swahili` and `Kiswahili`."""
    return fold(code_of(label) or label)


def shared_macrolanguage(code: str) -> str | None:
    """The macrolanguage of a base code, if as a label of speech it covers that member: `ar` for `arz`."""
    from langcodes.data_dicts import MACROLANGUAGES

    return None if MACROLANGUAGES.get(code) in _UNSHARED_MACROLANGUAGES else MACROLANGUAGES.get(code)


def _fallback_codes(label: str) -> Iterator[str]:
    """Codes that may stand in for `label`, nearest first: `sv` for `sv-SE`, and `ar` for Egyptian Arabic."""
    if base := base_code(label):
        yield base
    if macrolanguage := shared_macrolanguage(base):
        yield macrolanguage
    if _AKAN in (base, macrolanguage):  # most speech that is labelled Akan is Twi
        yield _TWI


def match(label: str, known: Sequence[str], *, variants: bool = True) -> str | None:
    """The label in `known` that means `label`. With `variants`, a dialect falls back on its language."""
    for key in (str, fold, identity):
        wanted = key(label)
        if found := [candidate for candidate in known if key(candidate) == wanted]:
            return found[0]
    for code in _fallback_codes(label) if variants else ():
        if fallback := match(code, known, variants=False):
            return fallback
    return None


def misspelt(label: str, known: Sequence[str], similarity: float = _MISSPELLING_SIMILARITY) -> str | None:
    """The code or name among `known` that `label` is close to, if any."""
    spellings = {spelling.casefold(): spelling for each in known for spelling in (name_of(each), each)}
    close = difflib.get_close_matches(label[:80].casefold(), spellings, n=1, cutoff=similarity)
    return spellings[close[0]] if close else None


@functools.cache
def _common_languages() -> list[str]:
    """The codes of the languages that have two letters in ISO 639, or a family in assets/families.toml."""
    from langcodes.data_dicts import LANGUAGE_ALPHA3

    return [*LANGUAGE_ALPHA3, *_families()]


def near_miss(label: str, known: Sequence[str]) -> str | None:
    """The name of a common or `known` language that `label` seems to be a slip for, as `Tamill` is for Tamil.

    A real code or name is no slip. Nor is a label with a digit or a further word, such as `Tamil 2` or `Tamil B`.
    """
    if code_of(label) or match(label, known) or any(map(str.isdigit, label)):
        return None

    def has_its_shape(name: str) -> bool:
        return abs(len(name) - len(label)) <= 1 and name.count(" ") >= label.count(" ")

    names = [name for name in map(name_of, [*known, *_common_languages()]) if has_its_shape(name)]
    return misspelt(label, names, _NEAR_MISS_SIMILARITY)


def find_language(label: str, known: Sequence[str]) -> str:
    """The label among a model's `known` ones that means `label`, or a UsageError that says what to do."""
    label = label.strip()
    if found := match(label, known):
        return found
    problem = f"the model has no language {label!r:.80}"
    if code := code_of(label):
        if variants := [each for each in known if base_code(each) == base_code(code)]:
            raise UsageError(f"{problem}. Choose from its variants: {listed(variants)}")
        if fold(name_of(code)) != fold(label):
            problem += f" ({name_of(code)})"
        raise UsageError(f"{problem}. Teach it with `ulimi add`, or choose from those that `ulimi info` lists")
    if meant := misspelt(label, known):
        raise UsageError(f"{problem}. Did you mean {meant!r}?")
    raise UsageError(f"{problem}. Choose from {', '.join(sorted(known))}")


def unify(labels: Iterable[str]) -> dict[str, str]:
    """For each label, the commonest spelling of its language."""
    chosen: dict[str, str] = {}
    spellings = {}
    for label, _ in sorted(Counter(labels).items(), key=lambda entry: (-entry[1], entry[0])):
        spelling = chosen.get(fold(label)) or chosen.get(identity(label)) or tidy(label)
        spellings[label] = chosen[fold(label)] = chosen[identity(label)] = spelling
    return spellings


@functools.cache
def _families() -> dict[str, str]:
    table = tomllib.loads((resources.files("ulimi") / "assets" / "families.toml").read_text("utf-8"))
    return {code: family for family, codes in table.items() for code in codes.split()}


def family_of(label: str) -> str | None:
    """The family that assets/families.toml gives a language or, failing that, its macrolanguage."""
    return next((_families()[code] for code in _fallback_codes(label) if code in _families()), None)
