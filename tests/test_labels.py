"""Label tables as people save them."""

import csv
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from streamrect.errors import UsageError
from streamrect.evaluation.angles import aflw_angles
from streamrect.evaluation.groups import grouping
from streamrect.face.rotation import from_angles
from streamrect.labels import AFLW_POSE, Row, read_labels

CLEAN = "file,person,yaw_deg,pitch_deg\na.jpg,01,-1.5,2\nsub/é b.jpg,Zoë,30,\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("1.5", "1,5")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    top = tmp_path_factory.mktemp("labelled")
    (top / "files/sub").mkdir(parents=True)
    for name in ("files/a.jpg", "files/sub/é b.jpg", "c.jpg"):
        (top / name).touch()
    return top


def read(folder, content):
    (folder / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_labels(folder)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        SEMICOLONS.encode("cp1252"),
        "sep=;\r\n" + SEMICOLONS,
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("-1.5", ' "-1,5"'),
        CLEAN.replace("-1.5", "−1.5°").replace("30,", "+3e1,N/A"),
        CLEAN.replace("2\n", "2,\n").replace("30,", "30,,"),
        CLEAN.replace("30,", "30").rstrip(),
        "\n" + CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace("file,person,yaw_deg,pitch_deg", "File Name,SUBJECT,Yaw (°),Pitch deg"),
        CLEAN.replace("sub/", "files\\sub\\"),
        CLEAN.replace("ë", "e\u0308").replace("é", "e\u0301"),
        "".join(f"{index or ''},{line}\n" for index, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(folder, content):
    labels = read(folder, content)
    assert labels.columns == ("file", "person", "yaw_deg", "pitch_deg")
    assert [row.file for row in labels] == [folder / "files/a.jpg", folder / "files/sub/é b.jpg"]
    assert [row.person for row in labels] == ["01", "Zoë"]
    poses = [row.pose_deg for row in labels]
    np.testing.assert_equal(poses, [(-1.5, 2, math.nan), (30, math.nan, math.nan)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("file,yaw\n", "no rows"),
        ("a.jpg,10\n", "first line of column names.*it begins 'a.jpg,10'"),
        (b"PK\3\4\0\0", "save it as CSV"),
        ("file,yaw,Yaw (deg)\na.jpg,1,1\n", "two columns for yaw_deg"),
        ("file,yaw\na.jpg,1,5\n", "line 2: 3 cells under 2 columns.*semicolons"),
        ("file,yaw,pitch\nc.jpg,1,\na.jpg,1,5,\n", "line 3: 4 cells under 3 columns"),
        ("file,yaw,\nc.jpg,1,\na.jpg,1,5,\n", "line 3: 4 cells under 3 columns"),
        ("file,yaw\n\na.jpg,left\n", "line 3: yaw_deg is 'left'"),
        ("file,yaw\na.jpg,inf\n", "not an angle"),
        ("file;yaw\na.jpg;-12.345.678\n", "not an angle"),
        ("file,yaw\nb.jpg,1\n", "line 2: no picture 'b.jpg'"),
        ("file,yaw\n,1\n", "`file` is blank"),
        ("file,yaw\na.jpg,1\nfiles/a.jpg,2\n", "line 3: .* is on line 2 too"),
        ('file,person\na.jpg,"Ann\nc.jpg,Bo\n', "line 2: a quotation mark is not closed"),
        ("file,aflw_yaw\na.jpg,1\n", "all of aflw_yaw, aflw_pitch, aflw_roll"),
        ("file,aflw_yaw,aflw_pitch,aflw_roll\na.jpg,1,,2\n", "all of them or none"),
    ],
)
def test_a_wrong_table_says_why(folder, content, message):
    with pytest.raises(UsageError, match=message):
        read(folder, content)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    name=st.text(
        st.characters(
            categories=("Lu", "Ll", "Nd"), max_codepoint=0x2AF, include_characters=",;\"'=@ \n"
        )
    ),
    yaw=st.floats(-180, 180),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    point=st.sampled_from(".,"),
)
def test_what_a_csv_writer_saves_comes_back(folder, name, yaw, delimiter, quoting, encoding, point):
    with (folder / "any.txt").open("w", encoding=encoding, newline="") as table:
        rows = [("Person", "Yaw", "File"), (name, repr(yaw).replace(".", point), "c.jpg")]
        csv.writer(table, delimiter=delimiter, quoting=quoting).writerows(rows)
    [row] = read_labels(folder / "any.txt")
    assert (row.person, row.pose_deg[0], row.file) == (name.strip(), yaw, folder / "c.jpg")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(-88, 88), st.floats(-170, 170), st.floats(-170, 170))
def test_aflw_angles_are_negated_xyz_euler_angles(yaw, pitch, roll):
    rotation = Rotation.from_euler("XYZ", [-pitch, -yaw, -roll], degrees=True).as_matrix()
    assert aflw_angles(rotation) == pytest.approx((yaw, pitch, roll), abs=1e-6)
    row = Row(None, dict(zip(AFLW_POSE, (f"{a:.9f}" for a in (yaw, pitch, roll)), strict=True)))
    if abs(row.pose_deg[1]) < 89:
        np.testing.assert_allclose(from_angles(*row.pose_deg), rotation, atol=1e-6)


THREE = "file;person;view;azimuth;elevation\na.jpg;01;Front;0,0;0\nc.jpg;1;left;-60;0\n"
THREE += "sub/é b.jpg;2;;;\n"


@pytest.mark.parametrize(
    ("conditions", "people"),
    [
        ((), ["01", "1", "2"]),
        (["person=1"], ["1"]),
        (["View = front, LEFT"], ["01", "1"]),
        (["view!=front"], ["1", "2"]),
        (["view="], ["2"]),
        (["azimuth_deg=0"], ["01"]),
        (["abs(azimuth)>=60"], ["1"]),
        (["off_axis_deg<=60", "azimuth<0"], ["1"]),
    ],
)
def test_conditions(folder, conditions, people):
    assert [row.person for row in read(folder, THREE).where(*conditions)] == people


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("person", ["01", "1", "2"]),
        ("azimuth", ["0", "-60", "blank"]),
        ("abs(azimuth):30,60", ["under 30", "60 and over", "blank"]),
        ("azimuth:-70,0", ["0 and over", "-70 to 0", "blank"]),
    ],
)
def test_groups(folder, text, names):
    labels = read(folder, THREE)
    assert [grouping(labels, text).group(row)[1] for row in labels] == names
