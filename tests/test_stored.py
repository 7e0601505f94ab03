"""What users have stored must open in every later release."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from streamrect import face_rows
from streamrect.face.aam.model import load_aam
from streamrect.face.head import load_head
from streamrect.face.light import load_light
from streamrect.face.reading import load_profile
from streamrect.face.relighter import load_relighter
from streamrect.face.residual.gallery import load_gallery
from streamrect.face.saltire.model import load_saltire
from streamrect.face.sides import load_sides
from streamrect.publishing.keys import load_public
from streamrect.run_folder import files_of_run
from streamrect.storage import SHIPPED
from streamrect.training.skins import SkinModel

V1 = Path(__file__).parent / "stored/v1"
LOADERS = {
    "aam": load_aam,
    "head": load_head,
    "light": load_light,
    "profile": load_profile,
    "relight": load_relighter,
    "residual": load_gallery,
    "saltire": load_saltire,
    "sides": load_sides,
    "skins": lambda path: SkinModel.load(Path(path)),
}


@pytest.mark.parametrize("kind", sorted(path.stem for path in SHIPPED.glob("*.npz")))
def test_a_model(kind):
    assert LOADERS[kind](str(V1 / f"{kind}.npz"))


def test_a_runs_records_shots_table_and_marker():
    rows = list(face_rows(V1 / "run"))
    with (V1 / "run/faces.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    assert [(row["frame"], row["track"]) for row in rows] == [(30, 1), (30, 2), (31, 1), (31, 2)]
    assert set(table[0]) <= set(rows[0])
    assert [float(row["yaw_deg"]) for row in table] == [row["yaw_deg"] for row in rows]
    assert files_of_run(V1 / "run") == {p for p in V1.glob("run/**/[!.]*") if p.is_file()}


def test_a_gallery_names_that_runs_people():
    command = [
        sys.executable,
        "-m",
        "streamrect",
        "recognize",
        V1 / "run",
        "--json",
        "--threshold=0.5",
    ]
    done = subprocess.run([*command, "--gallery", V1 / "gallery.npz"], capture_output=True)
    assert [json.loads(line)["name"] for line in done.stdout.splitlines()] == ["left", "right"]


def test_a_key():
    assert len(load_public(V1 / "publisher.key")) == 40
