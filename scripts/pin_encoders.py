"""Print the entry of src/ulimi/encoders/known.toml for a hub model. It downloads the whole checkpoint.

python scripts/pin_encoders.py openai/whisper-base REVISION
"""

import argparse
import hashlib
import json

from ulimi.encoders.base import GraphSettings
from ulimi.encoders.checkpoint import HEADER_LENGTH, WEIGHTS
from ulimi.encoders.hub import Repository
from ulimi.encoders.store import ARCHITECTURES, plan_parts


def hashes(repository: Repository) -> dict[str, str]:
    """The SHA-256 of each file that a graph is built from, and of each part of the weights."""
    model_type = json.loads(repository.keep("config.json").read_bytes())["model_type"]
    names = ["config.json", *ARCHITECTURES[model_type].files]
    small_files = {name: repository.keep(name).read_bytes() for name in names if name != WEIGHTS}
    found = {name: hashlib.sha256(content).hexdigest() for name, content in small_files.items()}
    with repository.keep(WEIGHTS).open("rb") as weights:
        found[WEIGHTS] = hashlib.file_digest(weights, "sha256").hexdigest()
        weights.seek(0)
        (length,) = HEADER_LENGTH.unpack(weights.read(HEADER_LENGTH.size))
        for part in plan_parts(small_files, weights.read(length), [GraphSettings()]):
            digest = hashlib.sha256(part.header)
            for wanted in part.ranges:
                weights.seek(wanted.start)
                digest.update(weights.read(len(wanted)))
            found[part.name] = digest.hexdigest()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("revision", help="a commit of the model's repository")
    arguments = parser.parse_args()
    print(f'\n["{arguments.name}"]\nrevision = "{arguments.revision}"')
    for name, digest in hashes(Repository(arguments.name, arguments.revision)).items():
        print(f'sha256."{name}" = "{digest}"')


if __name__ == "__main__":
    main()
