"""An output folder that is written whole, and that replaces only what an earlier run wrote."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ulimi.common.errors import UlimiError, UsageError
from ulimi.runtime.files import check_writable, write_text

_RECORD = ".ulimi-files.json"
_SCRATCH_SUFFIX = ".part"


def _files_in(folder: Path) -> list[str]:
    """Relative paths. What is hidden at the top is left out: it is Ulimi's own, or a file manager's."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.as_posix() for path in paths if not path.parts[0].startswith("."))


def _recorded_files(folder: Path) -> set[str]:
    with suppress(OSError, ValueError, TypeError):
        return set(json.loads((folder / _RECORD).read_bytes()))
    return set()


def check_output_folder(folder: Path, *, force: bool) -> None:
    """Before the long work: refuse a folder that holds anything or, with `force`, anything but an earlier output."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} is a file, and this output is a folder. Choose another name")
    present = _files_in(folder)
    if foreign := sorted(set(present) - _recorded_files(folder)):
        raise UsageError(f"{folder} holds other files, such as {foreign[0]}. Choose a new folder")
    if present and not force:
        raise UsageError(f"{folder} holds an earlier output. Add --force to replace it, or choose a new folder")
    check_writable(folder / _RECORD)


@contextmanager
def output_folder(folder: Path, *, force: bool) -> Iterator[Path]:
    """Yield a scratch folder whose files take the place of those in `folder` once the block has ended well."""
    scratch = folder / f".{uuid.uuid4().hex}{_SCRATCH_SUFFIX}"
    try:
        scratch.mkdir(parents=True)
        yield scratch
        check_output_folder(folder, force=force)
        old, new = _files_in(folder), _files_in(scratch)
        write_text(folder / _RECORD, json.dumps([*old, *new]))  # so that --force can mend a run that is killed here
        for name in old:
            (folder / name).unlink()
            with suppress(OSError):  # the folders that this empties; `scratch` keeps `folder` itself
                os.removedirs((folder / name).parent)
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(folder / name)
        write_text(folder / _RECORD, json.dumps(new))
    except OSError as error:
        raise UlimiError(
            f"cannot write {folder}: {error.strerror or error}. Free space or choose another place"
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
