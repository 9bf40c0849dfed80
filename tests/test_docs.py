"""Runs every `sh` and `python` block in the docs, page by page. `bash` blocks need a microphone, a server or a peer."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, needs_whisper

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
USE_WHISPER = {"README.md", "adapting.md", "identifying.md", "training.md"}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_blocks(found, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for kind, code in found:
        shell = ["bash", "-eo", "pipefail"] if kind == "sh" else [sys.executable]
        done = subprocess.run([*shell, "-c", code], cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[needs_whisper] * (page.name in USE_WHISPER))
        for page in PAGES
        if blocks(page)
    ],
)
def test_the_snippets_run(page, tmp_path):
    run_blocks(blocks(page), tmp_path)


def test_the_first_command_names_every_unseen_voice(tmp_path):
    (command,) = re.findall(r"pip install \. && (.*)", (ROOT / "README.md").read_text("utf-8"))
    output = run_blocks([("sh", command.replace(".venv/bin/", ""))], tmp_path)
    assert re.findall(r"^(\w+) \(.*test/\1/", output, re.MULTILINE) == ["en", "en", "fr", "fr", "sw", "sw"]
    (shown,) = re.findall(r"```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    assert re.sub(r"[\d. ]", "", shown) == re.sub(r"[\d. ]", "", output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_tables_are_filled(page):
    text = page.read_text("utf-8")
    assert all((page.parent / target).exists() for target in re.findall(r"\]\((?!http)([^)#]+)", text))
    assert "-->\n<!-- end -->" not in text
