"""Whatever our own parsers are given, they answer or raise a UlimiError. For more: --hypothesis-profile=long."""

from conftest import speech
from fuzz_helpers import answers_or_explains, mutated
from hypothesis import example, given
from hypothesis import strategies as st

import ulimi
from ulimi.features.htk import read_config
from ulimi.model import file as modelfile
from ulimi.recipes import recipe_text

SHORT = speech("en")[:16000]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@given(mutated(recipe_text("tokenizer").encode()), st.text(max_size=12))
@example(b"folds = " + b"9" * 5000, "1")
@example(recipe_text("gmm").encode(), "9" * 5000)
@example(b"x = " + b"[" * 5000, "1")
def test_recipes(tmp_path, content, value):
    (tmp_path / "recipe.toml").write_bytes(content)
    with answers_or_explains():
        assert ulimi.load_recipe(tmp_path / "recipe.toml", [f"components={value}"]).systems


@given(mutated(b"TARGETKIND = MFCC_0_D\nNUMCHANS = 24\nWINDOWSIZE = 250000\nHIFREQ = 3800\nSOURCERATE = 625\n"))
def test_hcopy_configurations(tmp_path, content):
    (tmp_path / "config").write_bytes(content)
    with answers_or_explains():
        assert read_config(tmp_path / "config").code(SHORT, 16000).ndim == 2


@given(data=st.data())
def test_model_bytes(model_file, tmp_path, data):
    whole = model_file.read_bytes()
    (tmp_path / "m.ulimi").write_bytes(data.draw(mutated(whole[:3000])) + whole[3000:])
    with answers_or_explains():
        assert ulimi.load(tmp_path / "m.ulimi").info() == ulimi.load(model_file).info()


@given(data=st.data())
def test_models_with_a_good_checksum_and_bad_content(model_file, tmp_path, data):
    about, arrays = modelfile.read(model_file)
    if data.draw(st.booleans()):
        name = data.draw(st.sampled_from(sorted(arrays)))
        arrays[name] = data.draw(st.sampled_from([arrays[name][..., :1], arrays[name].ravel(), arrays[name][:0]]))
    else:
        section = data.draw(st.sampled_from([about, about["training"], about["recipe"], about["recipe"]["systems"][0]]))
        section[data.draw(st.sampled_from(sorted(section)))] = data.draw(VALUES)
    modelfile.write(tmp_path / "m.ulimi", about, arrays)
    with answers_or_explains():
        assert ulimi.load(tmp_path / "m.ulimi").identify(SHORT, 16000).status != "error"
