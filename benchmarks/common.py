"""What the benchmarks share."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import simulate
from simulate import mono

import ulimi
from ulimi.corpus.reading import read_every_row
from ulimi.runtime import cache
from ulimi.studies.findings import markdown_table
from ulimi.training.builtin import load_plan

ROOT = Path(__file__).parents[1]
_SHARED = Path(os.environ.get("ULIMI_SHARED", ROOT.parent / "shared"))
CORPUS = Path(os.environ.get("ULIMI_CORPUS", _SHARED / "corpus")).absolute()
ULIMI = [sys.executable, "-m", "ulimi"]


def work_folder():
    (folder := cache.folder() / "benchmarks").mkdir(exist_ok=True)
    return folder


@contextlib.contextmanager
def empty_cache():
    """The environment for a command whose cache holds only the encoders."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "encoders").symlink_to(cache.folder() / "encoders")
        yield {"ULIMI_CACHE": folder}


def available(*names):
    """Those of the lists that the corpus has. The others are reported."""
    found = [name for name in names if (CORPUS / f"{name}.tsv").exists()]
    if missing := [name for name in names if name not in found]:
        print(f"Left out of this table, since the corpus lacks them: {', '.join(missing)}", file=sys.stderr)
    return found


def derived(kind, name):
    """The list `name` as `phone` copies, `calls` or `switching` recordings, by the corpus's script if it has one."""
    source, script = CORPUS / f"{name}.tsv", CORPUS / "derive.py"
    clips = ulimi.read_corpus(source).clips
    folder = work_folder() / f"{name}-{kind}-{cache.digest([clip.path for clip in clips])[:8]}"
    if not (made := folder / "list.tsv").exists():
        folder.mkdir(exist_ok=True)
        if script.exists():
            subprocess.run([sys.executable, script, kind, source, folder], check=True)
        else:
            getattr(simulate, kind)(clips, folder)
    return made


def best_seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: str


# A child's peak memory starts at its parent's, so a small process stands between.
_METER = """import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[2:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - started, peak, file=open(sys.argv[1], "w"))
sys.exit(status)"""


def measure(*arguments, env=None):
    """Run a command, for its time on the clock and the peak memory of its processes together."""
    with tempfile.NamedTemporaryFile("r") as meter, ThreadPoolExecutor(1) as reader:
        full = [sys.executable, "-S", "-c", _METER, meter.name, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process, together = psutil.Popen(full, text=True, env=os.environ | (env or {}), **pipes), 0
        done = reader.submit(process.communicate)
        while not wait([done], timeout=0.5).done:
            with contextlib.suppress(psutil.Error):
                together = max(together, sum(each.memory_info().rss for each in process.children(recursive=True)))
        output, complaints = done.result()
        if process.returncode:
            raise RuntimeError(complaints[-2000:])
        seconds, kilobytes = map(float, meter.read().split())
    return Run(seconds, max(kilobytes * 1024, together) / 1e6, output)


@dataclass
class Server:
    address: str
    audiosocket_port: int
    pid: int


@contextlib.contextmanager
def serving(*options):
    """`ulimi serve` with the built-in model, once it is ready."""
    command = [*ULIMI, "serve", "--port", "0", "--audiosocket", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, ThreadPoolExecutor(1) as reader:
        try:
            address, port = re.search(r"(http://\S+), .* (\d+)", process.stderr.readline()).groups()
            reader.submit(process.stderr.read)  # a full pipe would stop the server's log, and with it the server
            yield Server(address, int(port), process.pid)
        finally:
            process.kill()


def percent(values):
    return f"{np.mean(values):.1%}"


def publish(name, rows):
    """Print a table, and put it between the marks that bear its name in the docs."""
    print(table := markdown_table(rows), end="\n\n", flush=True)
    for page in (ROOT / "docs").glob("*.md"):
        text, marks = page.read_text("utf-8"), rf"(<!-- {name} -->\n).*?(<!-- end -->)"
        page.write_text(re.sub(marks, lambda found: f"{found[1]}{table}\n{found[2]}", text, flags=re.DOTALL), "utf-8")


def reserved(name):
    """The rooms or sounds that no shipped model trained on, at 16 kHz. It is empty if the corpus lacks them."""
    clips = read_every_row(CORPUS / f"{name}.tsv", labels_from_folders=False).clips if available(name) else []
    return [mono(clip.path, 16000) for clip in clips if clip.speaker.startswith(load_plan().reserved_ids)]
