"""Runs the command as a user would, and prints tables."""

import json
import subprocess
import sys
from pathlib import Path


def run_records(inputs, out_dir, *settings, without=("annotate", "report")):
    """The lines of faces.jsonl from one `streamrect run`."""
    command = [sys.executable, "-m", "streamrect", "run", *inputs, "--out", out_dir, "--overwrite"]
    command += [*settings, *(f"--without={stage}" for stage in without)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    with (Path(out_dir) / "faces.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
