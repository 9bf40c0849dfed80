import runpy

from conftest import ROOT

import ulimi


def test_the_reference_is_current_and_has_every_public_name():
    page = (ROOT / "docs/api-reference.md").read_text("utf-8")
    fresh = runpy.run_path(str(ROOT / "scripts/build_api_reference.py"))["reference"]()
    assert page == fresh, "Run: python scripts/build_api_reference.py"
    assert all(f"## `ulimi.{name}`" in page for name in ulimi.__all__)
