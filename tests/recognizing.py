"""What the recognition tests share: the command, dlib's weights, and people to enroll."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from streamrect.weights import FACE_DETECTOR, FACE_LANDMARKS, FOLDER_VARIABLE, fetch

COMMAND = [sys.executable, "-m", "streamrect"]
DLIB150 = "--set=frontalize.template=dlib150"


def call(*arguments, status=0, **keywords):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **keywords)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def verdicts(text):
    return [json.loads(line) for line in text.splitlines()]


def need_dlib():
    if not (find_spec("streamrect_dlib") and find_spec("face_recognition_models")):
        reason = "needs the dlib plugin: pip install -e './plugins/dlib[test]'"
        pytest.skip(reason, allow_module_level=True)


def use_dlib_weights(folder):
    """For a fixture to yield from: a folder of every model, so that nothing asks dlib's host."""
    need_dlib()
    fetch([FACE_DETECTOR, FACE_LANDMARKS])
    # Importing that package needs the retired pkg_resources.
    copies = Path(find_spec("face_recognition_models").origin).parent / "models"
    for file in (*copies.glob("*.dat"), FACE_DETECTOR.path(), FACE_LANDMARKS.path()):
        (folder / file.name).symlink_to(file.absolute())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, str(folder))
        yield
