"""Stands in for `streamrect`, `pip` and `python` while the docs' examples run.

It runs them as they are, but ends a camera after a second and plays the other end of a socket.
What takes minutes, data sets or devices is only parsed.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import typer

from streamrect.cli import app

PYTHON = sys.executable
STREAMRECT = [PYTHON, "-m", "streamrect"]
PORT = os.environ["DOCS_PORT"]
PUBLISHER = [*STREAMRECT, "run", "door.mp4", "--without=annotate", f"--publish={PORT}"]
PUBLISHER += ["--set=zmq.wait_for=1", "--set=frontalize.template=dlib150"]
SUBSCRIBER = [PYTHON, "-c", f"import streamrect; list(streamrect.Subscriber({PORT}))"]
ONLY_PARSED = r"^train |^worker |--cluster|DATA|london/|/dev/|shed\.example|many-cam|model=|--fetch"


def parse(arguments):
    command, rest = typer.main.get_command(app), list(arguments)
    while hasattr(command, "commands"):
        command = command.commands[rest.pop(0)]
    command.make_context("streamrect", rest)


def streamrect(arguments):
    line, other_end = " ".join(arguments), None
    if re.search(ONLY_PARSED, line):
        return parse(arguments)
    if arguments[0] == "run" and "rtsp://" in line:
        arguments += ["--duration=0.5"]
    if "--web" in arguments:
        arguments += [f"--set=web.address={PORT}"]
    if "wait_for" in line:
        other_end = subprocess.Popen(SUBSCRIBER)
    if line.startswith("recognize tcp"):
        other_end = subprocess.Popen(PUBLISHER)
    status = subprocess.call([*STREAMRECT, *arguments])
    return status or (other_end and other_end.wait(60))


def pip(arguments):
    """The clone's own packages are installed already. A new one goes into a folder of its own."""
    for name in (re.sub(r"\[.*", "", each) for each in arguments[1:] if each.startswith(".")):
        if not Path(name).resolve().is_relative_to(os.environ["DOCS_CLONE"]) and name != ".":
            flags = "-q", "--no-deps", "--no-build-isolation", "--target", os.environ["DOCS_SITE"]
            subprocess.run([PYTHON, "-m", "pip", "install", *flags, name], check=True)
        assert Path(name).is_dir()


def python(arguments):
    """A script of the clone's."""
    script = Path(os.environ["DOCS_CLONE"], arguments[0]).read_text()
    assert all(f'"{each}"' in script for each in arguments if each.startswith("--"))


if __name__ == "__main__":
    sys.exit({"streamrect": streamrect, "pip": pip, "python": python}[sys.argv[1]](sys.argv[2:]))
