"""Every web page, in Chromium and Firefox. They share this file so that each browser is launched once."""

import base64
import re
import shutil

import numpy as np
import pytest
import soundfile
from conftest import speech
from labelling_helpers import InOrder, labelling
from playwright.sync_api import expect, sync_playwright
from server_helpers import serving

from ulimi.corpus.clip import Clip
from ulimi.corpus.playback import embedded_player, linked_player

PHONE = {"width": 360, "height": 740}
# Firefox's fake microphone gives only a tone, so in both browsers a looped recording stands in for the device.
MICROPHONE = """
window.tracks = [];
navigator.mediaDevices.getUserMedia = async () => {
  window.asked = true;
  await window.permission;
  const context = new AudioContext(), output = context.createMediaStreamDestination();
  const buffer = await context.decodeAudioData(Uint8Array.from(atob(voice), (byte) => byte.charCodeAt(0)).buffer);
  const source = new AudioBufferSourceNode(context, { buffer, loop: true });
  source.connect(output);
  source.start();
  tracks.push(...output.stream.getTracks());
  return output.stream;
};
undefined
"""
DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  const bytes = (data) => Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0));
  for (const [name, data] of files) dataTransfer.items.add(new File([bytes(data)], name));
  document.ondrop({ type: "drop", dataTransfer, preventDefault() {} });
}"""
MICROPHONE_IS_OFF = "() => tracks.length && tracks.every((track) => track.readyState === 'ended')"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    debate = np.concatenate([*[speech("en")] * 2, *[speech("sw")] * 2])
    soundfile.write(folder / "debate.wav", debate, 16000)
    soundfile.write(folder / "call.wav", np.column_stack([debate, np.resize(speech("fr"), len(debate))]), 16000)
    soundfile.write(folder / "french.wav", speech("fr"), 16000)
    soundfile.write(folder / "swahili.wav", speech("sw"), 16000)
    for subtype in ("GSM610", "IMA_ADPCM", "ULAW"):
        soundfile.write(folder / f"{subtype}.wav", speech("sw", rate=8000), 8000, subtype)
    (folder / "notes.txt").write_text("not audio")
    return folder


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request):
    """The system's own browser. Playwright drives a stock Firefox over WebDriver BiDi, in the channel moz-firefox."""
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param}")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=program)
        else:
            sound_card = {"media.cubeb.force_mock_context": True, "media.autoplay.default": 0}  # a server has none
            yield playwright.firefox.launch(
                executable_path=program, channel="moz-firefox", firefox_user_prefs=sound_card
            )


@pytest.fixture(scope="module")
def server(model):
    with serving(model, closed_set=True) as client:
        yield client


@pytest.fixture
def page(browser, server):
    page, trouble = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on(
        "request", lambda request: re.match(r"(blob:)?http://127.0.0.1:", request.url) or trouble.append(request.url)
    )
    page.goto(str(server.base_url))
    yield page
    page.close()
    assert not trouble


def as_base64(path):
    return base64.b64encode(path.read_bytes()).decode()


def connect_microphone(page, recording):
    page.evaluate("(data) => { window.voice = data }", as_base64(recording))
    page.evaluate(MICROPHONE)


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def set_field(page, field, text):
    page.fill(field, "")
    page.locator(field).press_sequentially(text)  # Firefox reports no change of a field that was filled at once
    page.press(field, "Enter")


def test_a_file_with_a_token_its_timeline_and_playback(page, model, files):
    with serving(model, closed_set=True, token="sécret") as locked:
        page.goto(str(locked.base_url))
        page.set_input_files("#file", files / "debate.wav")
        expect(page.locator("#detail")).to_have_text("Enter this server's token.")
        set_field(page, "#token", "sécret")
        expect(page.locator("#segments button")).to_have_text(["English", "Swahili"])
        page.click("#segments button")
        expect(page.locator("#timeline")).to_have_class("playing")
        connect_microphone(page, files / "french.wav")
        page.click("#microphone")
        expect(page.locator("#stage")).to_be_visible()


def test_a_live_answer_is_marked_final_and_a_double_click_opens_one_microphone(page, files):
    connect_microphone(page, files / "french.wav")
    page.click("#microphone")
    page.dispatch_event("#microphone", "click", {"detail": 2})  # over BiDi, dblclick sends two single clicks
    expect(page.locator("#stage")).to_have_text("Provisional")
    expect(page.locator("#stage")).to_have_text("Final")
    expect(page.locator("#verdict")).to_have_text("French")
    expect(page.locator("#listening")).to_contain_text("The microphone is on")
    expect(page.locator("#listening")).to_be_visible()
    page.click("#microphone")
    expect(page.locator("#segments button").first).to_have_text("French")
    expect(page.locator("#listening")).to_be_hidden()
    expect(page.locator("#stage")).to_be_visible()
    expect(page.locator("#stage")).to_have_text("Final")
    assert page.evaluate("tracks.map((track) => track.readyState)") == ["ended"]


def test_languages_typed_while_speaking_apply_to_all_that_was_said_even_after_a_typo(page, files):
    connect_microphone(page, files / "french.wav")
    page.click("#microphone")
    expect(page.locator("#detail")).to_contain_text("s of speech")
    heard = float(re.search(r"([\d.]+) s of speech", page.inner_text("#detail"))[1])
    set_field(page, "#languages", "fr,qqq")
    expect(page.locator("#detail")).to_contain_text("The recording goes on")
    page.evaluate("tracks[0].enabled = false")  # from here on, the microphone gives silence
    set_field(page, "#languages", "fr,sw")
    expect(page.locator("#detail")).to_contain_text("s of speech")
    with page.expect_request("**/v1/identify?languages=fr%2Csw"):
        page.click("#microphone")
    expect(page.locator("#detail")).to_contain_text("microphone.wav:")
    expect(page.locator("#stage")).to_have_text("Final")
    assert float(re.search(r"([\d.]+) s of speech", page.inner_text("#detail"))[1]) > heard - 0.3
    assert page.evaluate("tracks.length") == 1


def test_stop_before_the_microphone_has_opened_still_releases_it(page, files):
    connect_microphone(page, files / "french.wav")
    page.evaluate("() => { window.permission = new Promise((resolve) => window.allow = resolve) }")
    page.click("#microphone")
    page.wait_for_function("() => window.asked")
    page.click("#microphone")
    page.evaluate("allow()")
    page.wait_for_function(MICROPHONE_IS_OFF)
    expect(page.locator("#microphone")).to_have_text("Speak")


def test_choosing_a_file_stops_the_microphone(page, files):
    connect_microphone(page, files / "french.wav")
    page.click("#microphone")
    page.wait_for_function("() => tracks.length")
    page.set_input_files("#file", files / "swahili.wav")
    page.wait_for_function(MICROPHONE_IS_OFF)
    expect(page.locator("#segments button")).to_have_text(["Swahili"])


def test_the_same_file_again_or_other_languages_ask_again(page, files):
    for _ in range(2):
        with page.expect_request("**/v1/identify*"):
            page.set_input_files("#file", files / "swahili.wav")
        expect(page.locator("#segments button")).to_have_text(["Swahili"])
        assert page.input_value("#file") == ""  # a browser sends no event for the file that the field holds
    set_field(page, "#languages", "fr,en")
    expect(page.locator(".bar").first).to_contain_text(re.compile("French|English"))


def test_every_dropped_file_is_answered(page, files):
    page.evaluate(DROP, [(name, as_base64(files / name)) for name in ("french.wav", "notes.txt", "swahili.wav")])
    buttons = page.locator("#files button")
    expect(buttons).to_have_text(["french.wav: French", "notes.txt: Error", "swahili.wav: Swahili"])
    expect(page.locator("#verdict")).to_have_text("French")
    buttons.last.click()
    expect(page.locator("#segments button")).to_have_text(["Swahili"])


def test_a_failed_timeline_leaves_the_answer(page, files):
    page.route("**/v1/segment*", lambda route: route.fulfill(status=503, json={"message": "the server is full"}))
    page.set_input_files("#file", files / "swahili.wav")
    expect(page.locator("#playback")).to_have_text("There is no timeline. The server is full.")
    expect(page.locator("#verdict")).to_have_text("Swahili")


def test_the_bars_are_the_servers_own_figures_without_the_noise(page, files):
    result = {"status": "ok", "language": "sw", "name": "Swahili", "probability": 0.62, "speech_seconds": 3}
    result |= {"probabilities": {"sw": 0.62, "en": 0.127, "fr": 0.003}, "unknown_probability": 0.25}
    page.route("**/v1/identify*", lambda route: route.fulfill(json=result))
    page.set_input_files("#file", files / "swahili.wav")
    expect(page.locator(".bar")).to_have_text(["Swahili62%", "Another language25%", "English13%"])
    result["mixed"] = {"sw": 0.5, "unknown": 0.3, "en": 0.2}
    page.set_input_files("#file", files / "swahili.wav")
    expect(page.locator("#verdict")).to_have_text("Swahili, English and another language")
    expect(page.locator(".bar")).to_have_text(["Swahili50%", "Another language30%", "English20%"])


def test_the_pages_fit_a_phone_and_the_reference_gives_this_servers_address(page, server, files):
    page.set_viewport_size(PHONE)
    page.evaluate(DROP, [(f"{number}{'_long' * 20}.wav", as_base64(files / "swahili.wav")) for number in range(2)])
    expect(page.locator("#segments button")).to_have_text(["Swahili"])
    assert not scrolls_sideways(page)
    page.click("text=API reference")
    expect(page.locator("pre").first).to_contain_text(f"http://127.0.0.1:{server.base_url.port}/v1/identify")
    assert not scrolls_sideways(page)


def test_leaving_a_field_whose_value_is_in_use_does_not_start_again(page, files):
    page.locator("#languages").press_sequentially("sw,en")
    page.set_input_files("#file", files / "swahili.wav")
    page.click("#segments button")
    expect(page.locator("#timeline")).to_have_class("playing")


@pytest.mark.parametrize("status", [200, 503])
def test_a_slow_answer_for_an_earlier_file_is_dropped(page, files, status):
    held = []
    page.route("**/v1/identify*", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/identify*"):
        page.set_input_files("#file", files / "french.wav")
    page.set_input_files("#file", files / "swahili.wav")
    expect(page.locator("#segments button")).to_have_text(["Swahili"])
    late = {"status": "ok", "name": "French", "speech_seconds": 1, "probabilities": {"fr": 1}, "message": "late"}
    held[0].fulfill(status=status, json=late)
    page.wait_for_timeout(300)
    expect(page.locator("#verdict")).to_have_text("Swahili")


def test_each_side_of_a_call_is_labelled_and_keeps_all_its_languages(page, files):
    page.set_input_files("#file", files / "call.wav")
    expect(page.locator("#segments h3")).to_have_text(["Channel 0", "Channel 1"])
    first, second = page.inner_text("#verdict").split(". ")
    assert first in ("Channel 0: English and Swahili", "Channel 0: Swahili and English")
    assert second == "Channel 1: French"
    expect(page.locator(".side h3")).to_have_text(["Channel 0 · Share of the speech", "Channel 1 · Probability"])


def test_speech_in_no_candidate_is_shown_as_another_language(page, model, files):
    with serving(model, languages="fr") as narrow:
        page.goto(str(narrow.base_url))
        page.set_input_files("#file", files / "swahili.wav")
        expect(page.locator("#segments button")).to_have_text(["Another language"])
        expect(page.locator("#verdict")).to_have_text("Another language")
        expect(page.locator(".bar", has_text="Another language")).to_contain_text(re.compile(r"[5-9]\d%"))


def test_a_guess_is_not_shown_as_an_answer(page, model, files):
    with serving(model, closed_set=True, min_probability=1) as strict:
        page.goto(str(strict.base_url))
        page.set_input_files("#file", files / "swahili.wav")
        expect(page.locator("#segments button")).to_have_text(["Not sure"])
        expect(page.locator("#verdict")).to_have_text("Not sure")


def test_a_telephone_format_plays_or_the_page_says_that_it_cannot(page, files):
    for name in ("GSM610.wav", "IMA_ADPCM.wav", "ULAW.wav"):
        page.set_input_files("#file", files / name)
        expect(page.locator("#detail")).to_contain_text(f"{name}:")
        page.locator("#segments button").first.click()
        plays = page.get_attribute("#timeline", "class") == "playing"
        assert plays != ("cannot play" in page.inner_text("#playback"))
        assert plays == page.is_visible("#waveform")


def test_errors_say_what_to_do(page, files):
    detail = page.locator("#detail")
    page.set_input_files("#file", files / "notes.txt")
    expect(page.locator("#verdict")).to_have_text("Error")
    expect(detail).to_contain_text("notes.txt")
    page.route("**/v1/identify*", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.set_input_files("#file", files / "swahili.wav")
    expect(detail).to_contain_text("answered 502. Try again")
    # The routes stay until they are taken away, since one that expires can turn interception off under the next.
    page.route("**/v1/languages*", lambda route: route.abort())
    page.set_input_files("#file", files / "swahili.wav")
    expect(detail).to_contain_text("Check that it is running")
    page.unroute_all()
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => Promise.reject({ name: 'NotAllowedError' }) }")
    page.click("#microphone")
    expect(detail).to_contain_text("Allow it in the address bar")
    expect(page.locator("#microphone")).to_have_text("Speak")


def test_labelling_by_keys(page, model, files, tmp_path):
    clips = [Clip(files / "GSM610.wav", ""), *(Clip(files / "call.wav", "", channel=side) for side in (0, 1))]
    table, saved = tmp_path / "labels.csv", page.locator("#saved")

    def press(key, answered):
        expect(page.locator("#question")).to_have_attribute("aria-busy", "false")
        page.keyboard.press(key)
        expect(saved).to_contain_text(f"{answered} of 3")

    with labelling(model, table, InOrder(clips)) as client:
        page.set_viewport_size(PHONE)
        page.goto(client.address)
        expect(page.locator("#languages button")).to_have_text(["EEnglish", "FFrench", "WSwahili"])
        press("w", 1)
        page.wait_for_function("() => player.currentTime > 0")
        press("n", 2)
        press("u", 1)
        press("/", 1)
        page.keyboard.type("<b>Sheng")  # its letters are keys too
        press("Enter", 2)
        expect(page.locator("#languages button").last).to_have_text("B<b>Sheng1")
        expect(page.locator(".bar")).to_have_text(["Without your labels50%", "With your labels75%"])
        assert not scrolls_sideways(page)
        press("o", 3)
        expect(page.locator("#message")).to_have_text("Every clip has an answer.")
        page.click("#finish")
        expect(page.locator("#message")).to_contain_text("Finished")
    assert [line.split(",")[2] for line in table.read_text().splitlines()] == ["language", "sw", "<b>Sheng", "other"]


def test_every_player_of_a_saved_page_plays(browser, tmp_path):
    formats = [("wav", each) for each in ("PCM_16", "PCM_24", "PCM_U8", "FLOAT", "ULAW", "ALAW")]
    formats += [("mp3", "MPEG_LAYER_III"), ("flac", "PCM_16"), ("ogg", "VORBIS"), ("ogg", "OPUS"), ("wav", "GSM610")]
    clips, voice = [Clip(tmp_path / f"{subtype}.{suffix}", "") for suffix, subtype in formats], speech("sw", rate=8000)
    for clip in clips:
        soundfile.write(clip.path, voice[:16000], 8000, clip.path.stem)
    saved = tmp_path / "page.html"
    players = [*(linked_player(clip, saved) for clip in clips[:-1]), embedded_player(clips[-1], "trained")]
    saved.write_text("".join(f'<audio preload="auto" src="{player.address}"></audio>' for player in players))
    with browser.new_page() as page:
        page.goto(saved.as_uri())
        sounds = "[...document.querySelectorAll('audio')]"
        page.wait_for_function(f"{sounds}.every((each) => each.error || each.readyState > 1)")
        assert page.evaluate(f"{sounds}.filter((each) => each.error).map((each) => each.src)") == []
