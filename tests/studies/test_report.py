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
