from ulimi.studies.families import families_of, family_accuracy


def test_family_accuracy_is_thesis_table_5_7():
    confusion = {"zu": {"zu": 2, "xh": 1, "en": 1}, "en": {"en": 1, "(no answer)": 1}}
    assert family_accuracy(confusion, {"zu": "B", "xh": "B", "en": "G"}) == {"B": (4, 2, 3), "G": (2, 1, 1)}


def test_a_family_table_comes_before_the_shipped_families(tmp_path):
    (tmp_path / "families.csv").write_text("Families\n\nLanguage Code;Language Family\nisiZulu;Nguni\n", "utf-8-sig")
    found = families_of(["zu", "sw", "Mine"], tmp_path / "families.csv")
    assert found == {"zu": "Nguni", "sw": "Bantu", "Mine": "Mine"}
