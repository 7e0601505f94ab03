"""Each page's code blocks, in order and in a folder of their own."""

import csv
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import pytest
from footage import write_video
from rtsp import Server, free_port, write_clip
from staged import room, sample_frames, with_person

from streamrect import encode_image, weights
from streamrect.catalog.stages import installed_stages

ROOT = Path(__file__).parent.parent
PAGES = sorted(
    {*ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md"), ROOT / "samples/README.md"}
)
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {"recognition": "dlib"}
SHELL = """
set -eo pipefail
shim() { "$DOCS_PYTHON" "$DOCS_CLONE/tests/docs_shim.py" "$@"; }
streamrect() { shim streamrect "$@"; }
pip() { shim pip "$@"; }
python() { shim python "$@"; }
pytest() { [ "$1" = plugins ] || "$DOCS_PYTHON" -m pytest -qp no:cacheprovider "$@"; }
ray() { :; }
"""
SECRETS = dict.fromkeys(("MQTT_USER", "MQTT_PASSWORD", "COMPREFACE_KEY"), "made-up")


@pytest.fixture(scope="module")
def props(tmp_path_factory):
    """The files that examples name, the server that their cameras are on, and the weights."""
    folder = tmp_path_factory.mktemp("props")
    pictures = [cv2.resize(rgb, (480, 270)) for rgb in sample_frames()[20:32]]
    for name in ("clips", "photos", "samples", "people/ann", "people/bob", "pictures/ann"):
        (folder / name).mkdir(parents=True)
    for name in ("door.mp4", "clips/a.mp4", "samples/turning.mp4"):
        write_video(folder / name, pictures)
    left, right = (
        encode_image(with_person(room(), who, 320, 170, 150), ".jpg") for who in ("left", "right")
    )
    for name in (
        "photo.jpg",
        "photos/a.jpg",
        "people/ann/1.jpg",
        "pictures/ann/1.jpg",
        "pictures/ann/2.jpg",
    ):
        (folder / name).write_bytes(left)
    (folder / "people/bob/1.jpg").write_bytes(right)
    (folder / "pictures/labels.csv").write_text("file,yaw_deg\nann/1.jpg,0\n")
    for name in ("configs", "plugins"):
        (folder / name).symlink_to(ROOT / name)

    weights.fetch([weights.FACE_DETECTOR, weights.FACE_LANDMARKS])
    models = tmp_path_factory.mktemp("models")
    data = Path(os.environ.get("STREAMRECT_DATA", ROOT.parent / "shared/data"))
    dlib = find_spec("face_recognition_models")
    copies = [*weights.weights_folder().glob("*.tflite"), *data.glob("models/*.onnx")]
    for path in [*copies, *(Path(dlib.origin).parent.glob("models/*.dat") if dlib else ())]:
        (models / path.name).symlink_to(path)
    server_folder = tmp_path_factory.mktemp("server")
    with Server(server_folder) as server:
        server.play("camera", write_clip(server_folder / "a.mp4", pictures, keyframe_every=3))
        yield folder, server, models


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text())],
    ids=lambda p: str(p.relative_to(ROOT)),
)
def test_the_examples_run(page, props, tmp_path):
    plugin = page.parent.name if page.parent.parent.name == "plugins" else NEEDS.get(page.stem)
    if plugin and not find_spec(f"streamrect_{plugin.replace('-', '_')}"):
        pytest.skip(f"needs `pip install ./plugins/{plugin}`")
    (files, server, models), port, here = props, free_port(), tmp_path / "here"
    if plugin == "yunet" and not list(models.glob("*.onnx")):
        pytest.skip("needs the data sets' copy of YuNet")
    shutil.copytree(files, here, symlinks=True)
    shutil.copytree(models, here / "models", symlinks=True)
    env = os.environ | {"STREAMRECT_MODELS": str(models), "PYTHONPATH": str(tmp_path / "site")}
    env |= SECRETS | {"DOCS_PYTHON": sys.executable}
    env |= {"DOCS_PORT": str(port), "DOCS_CLONE": str(ROOT), "DOCS_SITE": env["PYTHONPATH"]}

    def call(*command, beside=None):
        peer = beside and subprocess.Popen(["bash", "-c", SHELL + beside], cwd=here, env=env)
        done = subprocess.run(
            command, cwd=here, env=env, capture_output=True, text=True, timeout=180
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"
        assert not peer or peer.wait(60) == 0

    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        code = re.sub(r"rtsp://nvr\.example:\d+/", server.url(""), text)
        code = re.sub(r"rtsp://[\w.]+\.(example|local)[\w:/]*", server.url("camera"), code)
        code = re.sub(r"[58]570", str(port), code.replace("0.0.0.0", "127.0.0.1"))
        named = re.match(r"# ([\w/]+\.(py|toml))", code)
        path = here / (named[1] if named else f"example.{language}")
        path.write_text(code, encoding="utf-8")
        match language:
            case "sh":
                call("bash", "-c", SHELL + code.replace("--start 1:30", "--start 0.1"))
            case "python" if "/tests/" in str(path):
                pass  # The page runs them.
            case "python":
                publish = f'"$DOCS_PYTHON" -m streamrect run door.mp4 --publish {port}'
                publish += " --set zmq.wait_for=1"
                call(sys.executable, path, beside=publish if str(port) in code else None)
            case "toml":
                call(sys.executable, "-m", "streamrect", "check", path)
            case "json":
                assert json.loads(f"{{{code}}}")
            case "csv":
                assert len({len(row) for row in csv.reader(code.splitlines())}) == 1
                (here / "pictures/labels.csv").write_text(code)
                call(sys.executable, "-m", "streamrect", "evaluate", "pictures", "--score=pose")
            case _:
                pytest.fail(f"nothing runs {language}")


def test_the_reference_is_what_the_code_says():
    made = runpy.run_path(ROOT / "docs/make_reference.py")["reference"]()
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == made
    ours = (stage for stage in installed_stages() if "streamrect" in stage.package)
    assert [(s.name, o.name) for s in ours for o in s.options if not o.about] == []


def test_every_link_leads_somewhere():
    for page in [*PAGES, ROOT / "README.md", ROOT / "plugins/README.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
            slugs = (re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
            assert anchor in slugs, (page.name, target, anchor)


def test_the_services_command_is_one_that_streamrect_takes():
    (line,) = re.findall(r"ExecStart=\S+ (.*)", (ROOT / "deploy/streamrect.service").read_text())
    done = subprocess.run([sys.executable, "-m", "streamrect", *line.split()], capture_output=True)
    assert "cameras.toml: No such file" in json.loads(done.stderr)["message"]
