import inspect
import os
import re

import pytest
from conftest import TEST, run

from ulimi.cli.serve import serve
from ulimi.corpus.prepare import Cutting
from ulimi.server.config import ServerConfig


def imports(*arguments):
    return set(
        re.findall(
            r"\| +([\w.]+)$", run(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr, re.MULTILINE
        )
    )


@pytest.mark.parametrize("command", [[], ["identify"], ["train"]])
def test_help_does_not_import_numpy(command):
    found = imports(*command, "--help")
    assert "typer" in found
    assert "numpy" not in found


def test_identify_does_not_import_scikit_learn(model_file):
    found = imports("identify", TEST / "en/m3/0.opus", "-m", model_file)
    assert "numpy" in found
    assert "sklearn" not in found


def test_help_shows_the_defaults_of_the_library():
    shown = " ".join(run("prepare", "--help").stdout.split())
    assert re.findall(r"\[default: (?!all)(.*?)\]", shown) == [str(value) for value in Cutting().model_dump().values()]


def test_serve_has_the_defaults_of_the_library():
    own = {name: each.default for name, each in inspect.signature(serve).parameters.items()}
    shared = {name: own[name] for name in vars(ServerConfig()) if own.get(name) is not None}
    assert len(shared) >= 6
    assert shared == {name: getattr(ServerConfig(), name) for name in shared}
