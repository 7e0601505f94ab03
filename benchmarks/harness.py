"""Runs the command as a user would, and prints tables."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

COMMAND = sys.executable, "-m", "streamrect"


def options(description, *, work=False):
    """A parser with the arguments that most benchmarks take."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    if work:
        parser.add_argument("--work", type=_made, default="build/speed", help="kept between runs")
    return parser


def _made(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder).absolute()


def run_records(inputs, out_dir, *settings, without=("annotate", "report")):
    """The lines of faces.jsonl from one `streamrect run`."""
    command = [*COMMAND, "run", *inputs, "--out", out_dir, "--overwrite"]
    command += [*settings, *(f"--without={stage}" for stage in without)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    with (Path(out_dir) / "faces.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def family(pid):
    """A process and all its descendants. Linux only."""
    lists = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    children = " ".join(lists).split()
    return [pid, *(each for child in children for each in family(int(child)))]


def footprint(pid):
    """Proportional set size in MB, threads and open files, over all of a run's processes."""
    folders = [Path(f"/proc/{each}") for each in family(pid)]
    sizes_kb = (re.search(r"Pss: +(\d+)", (f / "smaps_rollup").read_text())[1] for f in folders)
    counts = (sum(len(list((f / kind).iterdir())) for f in folders) for kind in ("task", "fd"))
    return round(sum(map(int, sizes_kb)) * 1024 / 1e6), *counts


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
