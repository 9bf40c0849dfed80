"""The web page, in Chromium."""

import shutil

import numpy as np
import pytest
import soundfile
from conftest import speech
from playwright.sync_api import expect, sync_playwright
from server_helpers import serving

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

WATCH_THE_MICROPHONE = """
window.tracks = [];
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  window.asked = true;
  await window.permission;
  const media = await open(wanted);
  tracks.push(...media.getTracks());
  return media;
};
"""
MICROPHONE_IS_OFF = "() => tracks.length && tracks.every((track) => track.readyState === 'ended')"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    debate = np.concatenate([*[speech("en")] * 2, *[speech("sw")] * 2])
    soundfile.write(folder / "debate.wav", debate, 16000)
    soundfile.write(folder / "call.wav", np.column_stack([debate, np.resize(speech("fr"), len(debate))]), 16000)
    soundfile.write(folder / "french.wav", speech("fr", rate=48000), 48000)
    soundfile.write(folder / "swahili.wav", speech("sw"), 16000)
    for subtype in ("GSM610", "IMA_ADPCM", "ULAW"):
        soundfile.write(folder / f"{subtype}.wav", speech("sw", rate=8000), 8000, subtype)
    (folder / "notes.txt").write_text("not audio")
    return folder


@pytest.fixture(scope="module")
def browser(files):
    microphone = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags = [*microphone, f"--use-file-for-fake-audio-capture={files / 'french.wav'}"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture(scope="module")
def server(model):
    with serving(model, closed_set=True) as client:
        yield client


@pytest.fixture
def page(browser, server):
    page, trouble = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or trouble.append(request.url))
    page.add_init_script(WATCH_THE_MICROPHONE)
    page.goto(str(server.base_url))
    yield page
    page.close()
    assert not trouble


def set_field(page, field, text):
    page.fill(field, text)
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
        page.click("#microphone")
        expect(page.locator("#stage")).to_be_visible()


def test_a_live_answer_is_marked_final_and_a_double_click_opens_one_microphone(page):
    page.dblclick("#microphone")
    expect(page.locator("#stage")).to_have_text("Provisional")
    expect(page.locator("#stage")).to_have_text("Final")
    expect(page.locator("#verdict")).to_have_text("French")
    page.click("#microphone")
    expect(page.locator("#segments button").first).to_have_text("French")
    assert page.evaluate("tracks.map((track) => track.readyState)") == ["ended"]


def test_stop_before_the_microphone_has_opened_still_releases_it(page):
    page.evaluate("() => { window.permission = new Promise((resolve) => window.allow = resolve) }")
    page.click("#microphone")
    page.wait_for_function("() => window.asked")
    page.click("#microphone")
    page.evaluate("allow()")
    page.wait_for_function(MICROPHONE_IS_OFF)
    expect(page.locator("#microphone")).to_have_text("Speak")


def test_choosing_a_file_stops_the_microphone(page, files):
    page.click("#microphone")
    page.wait_for_function("() => tracks.length")
    page.set_input_files("#file", files / "swahili.wav")
    page.wait_for_function(MICROPHONE_IS_OFF)
    expect(page.locator("#segments button")).to_have_text(["Swahili"])


def test_the_same_file_again_or_other_languages_ask_again(page, files):
    for _ in range(2):
        with page.expect_request("**/v1/identify*"):
            page.set_input_files("#file", files / "swahili.wav")
        expect(page.locator(".bar")).to_have_count(3)
        assert page.input_value("#file") == ""  # a browser sends no event for the file that the field holds
    set_field(page, "#languages", "sw,en")
    expect(page.locator(".bar")).to_have_count(2)


def test_leaving_a_field_whose_value_is_in_use_does_not_start_again(page, files):
    page.fill("#languages", "sw,en")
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


def test_a_renormalised_figure_is_never_shown_alone(page, model, files):
    with serving(model, languages="fr") as narrow:
        page.goto(str(narrow.base_url))
        page.set_input_files("#file", files / "swahili.wav")
        expect(page.locator("#segments button")).to_have_text(["None of the languages"])
        expect(page.locator("#verdict")).to_have_text("None of the languages")
        expect(page.locator(".bar")).to_contain_text(["Another language", "French"])
        assert int(page.locator(".bar span").last.inner_text().strip("<>%")) < 50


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
    page.route("**/v1/identify*", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"), times=1)
    page.set_input_files("#file", files / "swahili.wav")
    expect(detail).to_contain_text("answered 502. Try again")
    page.route("**/v1/languages*", lambda route: route.abort(), times=1)
    page.set_input_files("#file", files / "swahili.wav")
    expect(detail).to_contain_text("Check that it is running")
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => Promise.reject({ name: 'NotAllowedError' }) }")
    page.click("#microphone")
    expect(detail).to_contain_text("Allow it in the address bar")
    expect(page.locator("#microphone")).to_have_text("Speak")
