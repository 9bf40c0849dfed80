"""Labels are the user's own text. This file decides when two of them name one language."""

import functools
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import resources

_TAG = re.compile(r"[a-zA-Z]{2,3}([-_][a-zA-Z0-9]{2,8})*")
_SAME = {"cmn": "zh", "swh": "sw", "nb": "no", "tl": "fil"}  # what corpora and Whisper use for one language


def tidy(label: str) -> str:
    """`label` in one Unicode form, with single spaces and no control characters."""
    visible = "".join(" " if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufeff\u200b" else c for c in label)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def fold(label: str) -> str:
    """Equal for labels that differ only in case or spaces."""
    return tidy(label).casefold().replace(" ", "")


@functools.lru_cache(maxsize=4096)
def code_of(label: str) -> str | None:
    """The current BCP 47 code for a code or an English name. None for any other text."""
    import langcodes
    from language_data.names import code_to_names, name_to_code

    label = tidy(label)
    code = name_to_code("language", label, "en") if len(label) > 1 else None
    # The library also matches on a prefix, which would take "Swahili (coast)" for Swahili.
    prefix_only = code and name_to_code("language", label[:-1], "en") == code
    if code and prefix_only and fold(label) not in map(fold, code_to_names(code).values()):
        code = None
    if _TAG.fullmatch(label) and langcodes.tag_is_valid(label) and not (code and label.istitle()):
        code = label
    if code is None:
        return None
    base, dash, rest = str(langcodes.Language.get(code)).partition("-")
    return _SAME.get(base, base) + dash + rest


def base_code(label: str) -> str:
    """The code with no region or script; empty for a label that has none."""
    return (code_of(label) or "").partition("-")[0]


def name_of(label: str) -> str:
    """The English name for a code, and the label itself otherwise."""
    import langcodes

    code = code_of(label)
    return (
        langcodes.Language.get(code).display_name() if code and _TAG.fullmatch(label) and not label.istitle() else label
    )


def identity(label: str) -> str:
    """Equal for labels that name one language, such as `sw`, `SW` and `Swahili`."""
    return fold(code_of(label) or label)


def match(label: str, known: Sequence[str], *, variants: bool = True) -> str | None:
    """The label in `known` that means `label`. With `variants`, sv-SE falls back on sv."""
    for key in (str, fold, identity):
        if found := [candidate for candidate in known if key(candidate) == key(label)]:
            return found[0]
    base, _, variant = (code_of(label) or "").partition("-")
    return match(base, known) if variants and variant else None


def unify(labels: Iterable[str]) -> dict[str, str]:
    """One spelling for each language: its commonest."""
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
    return _families().get(base_code(label))
