"""Outputs of several files: they are written all together or not at all, and replace only what Ulimi wrote."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ulimi.common.errors import UlimiError, UsageError
from ulimi.runtime.files import check_writable, protect_inputs, write_error, write_text

_MARK = ".ulimi"
"""Says that a folder is Ulimi's. Its first line names the job, and the second lists the files of a whole output."""
_SCRATCH = "ulimi-unfinished-"
"""Starts the name of a scratch folder. It is not hidden, so that what a power cut leaves is seen."""
_LOCK = "lock"
_CLEANER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


def _files_in(folder: Path) -> list[str]:
    """List the files under `folder` as relative paths, but for scratch folders and what is hidden at the top."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.as_posix() for path in paths if not path.parts[0].startswith((".", _SCRATCH)))


def _remove_abandoned_scratch(folder: Path) -> None:
    for lock in folder.glob(f"{_SCRATCH}*/{_LOCK}"):
        with suppress(OSError):  # which includes the timeout on the lock of a run that is still going
            with FileLock(lock, timeout=0):
                pass
            shutil.rmtree(lock.parent)


@contextmanager
def _scratch_folder(folder: Path) -> Iterator[Path]:
    """Yield a new folder inside `folder`, which is removed however this process ends.

    Nothing runs in a process that is killed, so another removes the folder once the pipe to it closes.
    """
    _remove_abandoned_scratch(folder)
    scratch = folder / f"{_SCRATCH}{uuid.uuid4().hex[:12]}"
    command = [sys.executable, "-I", "-S", "-c", _CLEANER, str(scratch.absolute())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as cleaner:
        try:
            scratch.mkdir(parents=True)
            with FileLock(scratch / _LOCK):
                yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            cleaner.kill()


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Rename each file in turn. If one cannot be renamed, put back those before it."""
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


@contextmanager
def written_together(folder: Path, outdated: Callable[[Path], Iterable[str]] = lambda new: ()) -> Iterator[Path]:
    """Yield an empty folder. Once the block has ended well, what was written there takes its place in `folder`.

    Files of other names stay, but for those that `outdated` names when it is given the yielded folder at the end.
    Every old file leaves before the first new one comes, so that the two are never mixed.
    """
    try:
        with _scratch_folder(folder) as scratch:
            new, old = scratch / "new", scratch / "old"
            new.mkdir()
            try:
                yield new
            except UlimiError as error:  # its message must name the output, not the scratch file
                error.args = (str(error).replace(str(new), str(folder)),)
                raise
            leaving = set(outdated(new))
            coming = sorted(path.relative_to(new).as_posix() for path in new.rglob("*") if not path.is_dir())
            leaving.update(name for name in coming if (folder / name).is_file())
            moves = [(folder / name, old / name) for name in leaving] + [(new / name, folder / name) for name in coming]
            _move_all(moves)
            for name in leaving:
                with suppress(OSError):  # remove the folders that are now empty; `scratch` keeps `folder` itself
                    os.removedirs((folder / name).parent)
    except OSError as error:
        raise write_error(folder, error) from error


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the name of `path`, which it replaces only if the rest of the block ends well."""
    with written_together(path.parent) as folder:
        yield folder / path.name


def _read_mark(folder: Path) -> tuple[str | None, set[str]]:
    """Return the job that owns `folder`, and the files that it listed."""
    with suppress(OSError, ValueError, TypeError):
        job, _, files = (folder / _MARK).read_text("utf-8").partition("\n")
        return job, set(json.loads(files or "[]"))
    return None, set()


def check_output_folder(folder: Path, *, force: bool, inputs: Iterable[object] = (), job: str = "") -> None:
    """Refuse an output folder before the long work, unless it is new, empty, or left by a run of the same `job`.

    With `force` it may also hold an earlier `output_folder`. It may never hold one of `inputs`, or lie inside one.
    """
    sources, present = list(inputs), _files_in(folder)
    protect_inputs([folder, *(folder / name for name in present)], sources)  # an open file has no folder to go by
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} is a file, and this output is a folder. Choose another name")
    real = Path(os.path.realpath(folder))
    for source in sources:
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112 - raises for no path
        if is_folder and real.is_relative_to(os.path.realpath(str(source))):
            raise UsageError(
                f"{folder} is inside the corpus {source}, which must not change. Choose a folder outside it"
            )
    check_writable(folder / _MARK)
    owner, listed = _read_mark(folder)
    if job and owner == job:
        return
    if foreign := sorted(set(present) - (set() if job else listed)):
        raise UsageError(
            f"{folder} holds other files, or the output of a different job, such as {foreign[0]}. Choose a new folder"
        )
    if present and not force:
        raise UsageError(f"{folder} holds an earlier output. Add --force to replace it, or choose a new folder")


def claim_folder(folder: Path, job: str, inputs: Iterable[object] = ()) -> None:
    """Take a folder for a `job` that writes its files one by one, and that a second run resumes."""
    check_output_folder(folder, force=False, inputs=inputs, job=job)
    write_text(folder / _MARK, job)


@contextmanager
def output_folder(folder: Path, *, force: bool) -> Iterator[Path]:
    """Yield an empty folder whose files take the place of all those in `folder` once the block has ended well."""

    def earlier_output(new: Path) -> list[str]:
        check_output_folder(folder, force=force)
        old = _files_in(folder)
        # Both lists are marked until the files have moved, so that --force can mend a run that is killed meanwhile.
        write_text(folder / _MARK, f"\n{json.dumps([*old, *_files_in(new)])}")
        return old

    with written_together(folder, earlier_output) as new:
        yield new
    write_text(folder / _MARK, f"\n{json.dumps(_files_in(folder))}")
