"""Whatever our own parsers are given, they answer or raise a UlimiError. For more: --hypothesis-profile=long."""

import asyncio
import contextlib
import json
from unittest import mock

from conftest import speech
from fuzz_helpers import answers_or_explains, mutated
from hypothesis import example, given
from hypothesis import strategies as st

import ulimi
from ulimi.features.htk import read_config
from ulimi.model import file as modelfile
from ulimi.recipes import recipe_text
from ulimi.server import audiosocket
from ulimi.server.calls import CallRegistry
from ulimi.server.config import Config
from ulimi.server.sockets import read_twilio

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


@given(st.sampled_from(["start", "media", "stop"]), st.sampled_from(["callSid", "tracks", "payload", "track"]), VALUES)
def test_twilio_messages(event, key, value):
    for content in (value, {"callSid": "CA1", "payload": "AAAA", key: value}):
        with contextlib.suppress(ulimi.UlimiError):
            assert read_twilio(json.dumps({"event": event, event: content}), "inbound")[0] in (event, "other")


@given(mutated(b"\x01\x00\x10" + bytes(range(16)) + b"\x03\x00\x015" + b"\x10\x00\x04abcd\x12\x00\x02ab\x00\x00\x00"))
def test_audiosocket_packets(model, content):
    async def converse():
        calls, reader = CallRegistry(model, Config()), asyncio.StreamReader()
        writer = mock.Mock(**{"get_extra_info.return_value": ("127.0.0.1", 1)})
        reader.feed_data(content)
        reader.feed_eof()
        await audiosocket.answer(calls, reader, writer)
        await calls.close()
        writer.write.assert_called_with(b"\0\0\0")
        assert not calls.open_ids

    asyncio.run(converse())
