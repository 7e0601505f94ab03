"""Scores pose and light on labelled pictures. See docs/measurements.md."""

import argparse
import csv
import tempfile
from pathlib import Path

import cv2
import numpy as np
from harness import print_table, run_records
from scipy.spatial.transform import Rotation

from streamrect.face.rotation import direction, from_angles
from streamrect.frame import Light, Pose
from streamrect.training.ict import load_ict
from streamrect.training.people import invent_person
from streamrect.training.scene import Sitter, cluttered_backdrop, render, with_noise
from streamrect.training.skins import SkinModel

YAW_BANDS_DEG = {"under 30°": (0, 30), "30–60°": (30, 60), "over 60°": (60, 181), "all": (0, 181)}


def central_faces(files, field):
    """For each file, that field of the large central face, or None."""
    with tempfile.TemporaryDirectory() as out_dir:
        lines = run_records(files, out_dir, without=("frontalize", "annotate", "report"))
    chosen = {}
    for line in lines:
        side_px = min(line["width"], line["height"])
        for face in sorted(line["faces"], key=lambda face: face["box_xywh"][3]):
            x, y, width, height = face["box_xywh"]
            away_px = np.hypot(x + (width - line["width"]) / 2, y + (height - line["height"]) / 2)
            if height > side_px / 5 and away_px < side_px * 0.4:
                chosen[line["source"]] = face[field]
    return [chosen.get(str(file)) for file in files]


def labelled(folder, columns, wanted=lambda *values: True):
    with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as table:
        rows = {
            row["file"]: [float(row[name]) for name in columns] for row in csv.DictReader(table)
        }
    rows = {folder / "files" / file: values for file, values in rows.items() if wanted(*values)}
    return list(rows), np.array(list(rows.values()))


def angles(estimates, names):
    """NaN for a miss."""
    return np.array([[each[name] if each else np.nan for name in names] for each in estimates])


def by_yaw(yaws_deg, errors_deg):
    """For each band: pictures, the share found, and the mean of each column of errors."""
    bands = {}
    for name, (low, high) in YAW_BANDS_DEG.items():
        errors = errors_deg[(np.abs(yaws_deg) >= low) & (np.abs(yaws_deg) < high)]
        found = errors[~np.isnan(errors).any(axis=1)]
        bands[name] = len(errors), len(found) / len(errors), *found.mean(axis=0)
    return bands


def aflw2000(data):
    files, truth = labelled(data / "aflw2000", ("aflw_pitch", "aflw_yaw", "aflw_roll"))
    errors = np.full((len(files), 2), np.nan)
    for index, pose in enumerate(central_faces(files, "pose")):
        if pose:
            turn = Rotation.from_matrix(from_angles(*list(pose.values())[:3]))
            apart = -turn.as_euler("XYZ", degrees=True) - truth[index]
            geodesic = (turn.inv() * Rotation.from_euler("XYZ", -truth[index], True)).magnitude()
            errors[index] = np.abs((apart + 180) % 360 - 180).mean(), np.degrees(geodesic)
    return ("Error", "Geodesic"), by_yaw(truth[:, 1], errors)


def pointing04(data):
    columns = "yaw_deg", "pitch_deg"
    files, truth = labelled(data / "pointing04", columns, lambda _, pitch: abs(pitch) <= 30)
    errors = np.abs(angles(central_faces(files, "pose"), columns[:1]) - truth[:, :1])
    return ("Yaw",), by_yaw(truth[:, 0], errors)


def yaleb(data):
    columns = "azimuth_deg", "elevation_deg"
    near_axis = np.cos(np.radians(78))
    files, truth = labelled(data / "yaleb", columns, lambda *lamp: direction(*lamp)[2] >= near_axis)
    lamps = angles(central_faces(files, "light"), columns)
    cosines = np.array([direction(*a) @ direction(*b) for a, b in zip(lamps, truth, strict=True)])
    errors = np.degrees(np.arccos(np.minimum(cosines[~np.isnan(cosines)], 1)))
    return ("Lamp",), {"within 78°": (len(files), len(errors) / len(files), errors.mean())}


def rendered(data, count=400):
    ict, skins, rng = load_ict(data / "heads/ict"), SkinModel.load(), np.random.default_rng(1000)
    truth = rng.uniform(-1, 1, (count, 4)) * (90, 45, 45, 45)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.jpg") for index in range(count)]
        for file, (yaw, pitch, *lamp) in zip(files, truth, strict=True):
            person = invent_person(ict, skins.draw(rng), rng)
            sitter = Sitter(person, Pose(yaw, pitch, 0), (160, 160), 100)
            rgb = render(ict, [sitter], Light(*lamp, 0.7), cluttered_backdrop((320, 320), rng))
            cv2.imwrite(file, with_noise(rgb, rng)[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 85))
        poses = angles(central_faces(files, "pose"), ("yaw_deg", "pitch_deg"))
        lamps = angles(central_faces(files, "light"), ("azimuth_deg", "elevation_deg"))
    errors = np.abs(np.hstack([poses, lamps]) - truth)
    return ("Yaw", "Pitch", "Azimuth", "Elevation"), by_yaw(truth[:, 0], errors)


def main():
    sets = {score.__name__: score for score in (aflw2000, pointing04, yaleb, rendered)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", choices=sets, action="append")
    arguments = parser.parse_args()
    for name in arguments.only or sets:
        columns, bands = sets[name](arguments.data)
        rows = [
            (band, count, f"{found:.1%}", *(f"{error:.2f}°" for error in errors))
            for band, (count, found, *errors) in bands.items()
        ]
        print_table((name, "Pictures", "Found", *columns), rows)


if __name__ == "__main__":
    main()
