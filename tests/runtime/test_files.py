from ulimi.runtime.files import canonical_path, file_name, plain_cell, safe_cell


def test_text_stays_text_and_names_stay_inside():
    for text in ("=cmd()", "'=x", " @x", "-1.wav", "plain"):
        assert plain_cell(safe_cell(text)) == text
        assert safe_cell(text)[0] in "'p"
    names = [file_name(label) for label in ("../x", "..\\x", "..", "CON", "Upper Sorbian", "हिन्दी")]
    assert len(set(names)) == 6
    assert names[4:] == ["Upper Sorbian", "हिन्दी"]
    assert not set("".join(names)) & set("./\\")


def test_spellings_of_one_path_are_equal_and_links_to_one_file_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "heap").mkdir()
    (tmp_path / "linked").symlink_to("heap")
    (tmp_path / "heap/b.wav").symlink_to("a.wav")
    spellings = ["heap/a.wav", "./heap//a.wav", "heap/../heap/a.wav", "linked/a.wav", tmp_path / "heap/a.wav"]
    assert len({canonical_path(each) for each in spellings}) == 1
    assert canonical_path("heap/b.wav") != canonical_path("heap/a.wav")
