import re
import shutil

import numpy as np
import soundfile
from conftest import TEST, TRAIN

import ulimi

QUICK = ulimi.load_recipe("gmm-ubm", {"components": 32})


def test_the_report_is_self_contained_and_keeps_labels_as_text(tmp_path):
    label = "<script>alert(1)</script>"
    first = ulimi.train(TRAIN, QUICK, settings={"telephone": False}, label_map={"en": label})
    models = {"<b>$one": first, "two": first}
    wrong = {"fr": label, "en": "fr"}
    ulimi.report(
        TEST, models, tmp_path / "r.html", label_map=wrong, embed_audio=True, families={label: "<i>", "fr": "<i>"}
    )
    page = (tmp_path / "r.html").read_text()
    assert not any(text in page for text in ("<script", "<b>", "<i>", "://"))
    assert all(text in page for text in ("&lt;script&gt;", "data:audio/mpeg", "within noise", "True language"))
    ulimi.report(TEST, first, tmp_path / "r.html", label_map=wrong)
    assert "data:audio" not in (tmp_path / "r.html").read_text()


def table_under(heading, page):
    """The rows of the first table after a heading, as lists of plain text."""
    body = page.split(f"<h3>{heading}</h3>")[1].split("</thead>")[1].split("</table>")[0]
    rows = [re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row, re.DOTALL) for row in body.split("</tr>")[:-1]]
    return [[re.sub(r"<.*?>", "", cell).strip() for cell in row] for row in rows]


def test_it_shows_strangers_unanswered_clips_names_and_thresholds(model, tmp_path):
    shutil.copytree(TEST, corpus := tmp_path / "corpus")
    shutil.move(corpus / "sw", corpus / "zu")  # Swahili, under a label that the model lacks
    soundfile.write(corpus / "en/m3/silent.wav", np.zeros(16000), 16000)
    (corpus / "fr/m3/broken.wav").write_text("not audio")
    (evaluation,) = ulimi.report(corpus, model, tmp_path / "r.html", min_probability=0.55, closed_set=True).values()
    page = (tmp_path / "r.html").read_text()

    assert table_under("Other languages", page) == [["Zulu zu", "2", "100.0%", "Swahili (2)"]]
    named = {tuple(row[:4]) for row in table_under("Other languages, most confidently named", page)}
    assert named == {(f"zu/{voice}/0.opus", "Zulu zu", "Swahili sw", "ok") for voice in ("f3", "m3")}
    silent, broken = table_under("Clips with no answer", page)
    assert silent == ["en/m3/silent.wav", "English en", "No speech was found."]
    assert broken[0] == "fr/m3/broken.wav"
    assert "broken.wav" in broken[2]
    assert str(tmp_path) not in page
    assert re.findall(r'class="turned">(.*?)<', page) == ["English", "French", "(no answer)"]

    *durations, whole = table_under("Accuracy against seconds of speech", page)
    assert [row[0] for row in [*durations[:3], whole]] == ["1 s", "3 s", "5 s", "All"]
    assert all(int(row[1]) > 0 for row in durations)
    assert evaluation.min_probability == 0.55
    assert ["0.55", "66.7%", "100.0%", "100.0%"] in table_under("Choosing --min-probability", page)
    assert 'alt="Accuracy against the share of clips named"' in page


def test_a_corpus_with_only_strangers_still_gets_a_page(model, tmp_path):
    shutil.copytree(TEST / "sw", tmp_path / "corpus/sw")
    ulimi.report(tmp_path / "corpus", model, tmp_path / "r.html", languages="en,fr")
    assert table_under("Other languages", (tmp_path / "r.html").read_text()) == [["Swahili sw", "2", "0.0%", ""]]
