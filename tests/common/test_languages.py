import subprocess
import sys

import pytest

import ulimi
from ulimi.common.errors import UsageError
from ulimi.common.languages import code_of, family_of, find_language, identity, match, name_of, unify

SPELLINGS = {
    "zh": ["cmn", "Mandarin", "zho_Hans", "zho_Hant", "cmn_hans_cn", "中文"],
    "yue": ["Cantonese", "yue_Hant", "zh-yue"],
    "ar": ["arb", "arb_Arab", "arz", "ar-EG", "العربية"],
    "fa": ["pes", "pes_Arab", "prs", "Farsi", "per"],
    "ms": ["zsm", "zlm", "Bahasa Melayu"],
    "id": ["ind", "Bahasa Indonesia"],
    "ne": ["npi", "npi_Deva"],
    "mg": ["plt", "plt_Latn"],
    "ps": ["pbt_Arab"],
    "sw": ["SW", "swh_Latn", "swc", "Swahili", "Kiswahili"],
    "xh": ["isiXhosa", "ISIXHOSA"],
    "ts": ["Xitsonga"],
    "ve": ["Tshivenda", "Tshivenḓa"],
    "kg": ["Kikongo"],
    "lg": ["Luganda"],
    "yo": ["Yorùbá", "Èdè Yorùbá"],
    "es": ["Español", "espanol"],
    "no": ["nb", "nob_Latn", "nb_no"],
    "nn": ["nno_Latn", "nn-NO", "Nynorsk"],
    "tw": ["Twi", "twi_Latn", "Asante Twi", "ak", "Akan"],
    "pcm": ["Nigerian Pidgin", "Naija"],
    "jv": ["jw"],
    "he": ["iw"],
    "fil": ["tl"],
    "sv": ["sv-SE"],
}


@pytest.mark.parametrize("code", SPELLINGS)
def test_codes_tags_and_names_resolve(code):
    assert {find_language(label, [*SPELLINGS]) for label in SPELLINGS[code]} == {code}


@pytest.mark.parametrize(
    ("label", "other"),
    [("yue", "zh"), ("nn", "no"), ("id", "ms"), ("ckb", "ku"), ("hr", "sr"), ("sw-CD", "sw-TZ"), ("Chitonga", "to")],
)
def test_different_languages_stay_apart(label, other):
    assert match(label, [other]) is None
    assert match(other, [label]) is None


def test_twi_and_akan_stand_in_for_each_other_only_when_one_is_missing():
    assert [match(label, ["ak", "tw"]) for label in ("Akan", "aka", "Twi", "twi")] == ["ak", "ak", "tw", "tw"]
    assert match("Twi", ["ak"]) == "ak"
    assert len(set(unify(["ak", "tw", "fat"]).values())) == 3
    assert [family_of(label) for label in ("Twi", "ak", "Nigerian Pidgin", "arz")] == [
        "Kwa",
        "Kwa",
        "Germanic",
        "Semitic",
    ]


def test_a_dialect_is_not_the_same_label_as_its_language():
    assert match("arz", ["ar"], variants=False) is None
    assert match("pes_Arab", ["fa"], variants=False) == "fa"
    assert match("sw", ["swh_Latn"], variants=False) == "swh_Latn"


@pytest.mark.parametrize("label", ["Swahili (coast)", "music", "Silence", "Pidgin", "bahasa", "class 1"])
def test_other_text_has_no_code(label):
    assert code_of(label) is None


def test_each_built_in_language_resolves_to_itself_and_has_a_family():
    known = ulimi.load().languages
    assert len({identity(label) for label in known}) == len(known)
    assert [code_of(label) for label in known] == known
    assert [find_language(name_of(label), known) for label in known] == known
    assert all(map(family_of, known))


@pytest.mark.parametrize(
    ("label", "advice"),
    [
        ("pes", r"\(Persian\).*`ulimi add`"),
        ("Xitsonga", r"\(Tsonga\).*`ulimi add`"),
        ("sw", "variants: sw-CD, sw-TZ"),
        ("Pashtto", "Did you mean 'Pashto'"),
        ("zzzz", "Choose from en, ps"),
    ],
)
def test_a_missing_language_gets_the_right_advice(label, advice):
    with pytest.raises(UsageError, match=advice):
        find_language(label, ["en", "ps", "sw-CD", "sw-TZ"])


def test_a_models_own_label_needs_no_name_tables():
    program = (
        "import sys; from ulimi.common.languages import find_language; find_language('en', ['en', 'fr']);"
        "sys.exit('langcodes' in sys.modules or 'language_data' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("name", "code"),
    [("Sorani-Kurdish", "ckb"), ("Cantonese Chinese", "yue"), ("Mandarin Chinese", "zh"), ("Northern-Sotho", "nso")],
)
def test_the_names_that_fleurs_gives(name, code):
    assert code_of(name) == code_of(name.lower()) == code
