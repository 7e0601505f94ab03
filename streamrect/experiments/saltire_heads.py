"""Zhang et al.'s steps from scans to representative faces, made visible (sections 2 to 5.2)."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import Crop, transform
from streamrect.experiments.results import COUNT, TEXT, Plot, Result, Setup, Table
from streamrect.experiments.saltire_setup import FRONTAL, clustering, heads
from streamrect.face import rotation
from streamrect.face.landmarks import SCHEME
from streamrect.face.saltire.feature import LINES
from streamrect.face.saltire.lamps import LAMPS
from streamrect.face.saltire.region import REGION_PX, to_region
from streamrect.face.templates import marks_of
from streamrect.frame import Light
from streamrect.training.saltire.resampling import resample
from streamrect.training.scan_files import load_scan
from streamrect.training.scans import Scan
from streamrect.training.studio import Sitting, seen_points

_SIDE_PX = 128
_VIEW = Crop(0, 0, 19).to_output(_SIDE_PX)
_NOSE_AND_LIP = [4, 0]
_MILLIMETRES = "{:.1f} mm"


def representative_faces(setup: Setup) -> Iterator[Result]:
    real = load_scan(setup.dataset("heads/scan") / "scan.npz")
    groups = {"Test heads": heads(setup).testing, "The real scan": [real]}
    yield Table(
        "Resampling and fiducial points",
        {"Scans": TEXT, "Vertices": COUNT, "Resampled": COUNT}
        | dict.fromkeys(("To nearest vertex", "Eyes", "Nose tip", "Upper lip"), _MILLIMETRES),
        [[name, *_resampling_figures(scans)] for name, scans in groups.items()],
        "Mean distances: from the face's vertices to the resampled ones, and from each fiducial "
        "point to the landmarks for it, as seen from the front.",
    )
    found = clustering(setup)
    sizes = [len(cluster.members) for cluster in found.clusters]
    yield Table(
        "Clusters",
        {"Heads": COUNT, "Clusters": COUNT, "Silhouette": "{:.3f}", "Least": COUNT, "Most": COUNT},
        [[sum(sizes), len(sizes), found.silhouettes[len(sizes)], min(sizes), max(sizes)]],
    )
    yield Plot("saltire-heads", _figure(setup))


def _resampling_figures(scans: Sequence[Scan]) -> list[float]:
    rows = []
    for scan in scans:
        face = resample(scan)
        on_face = KDTree(scan.points_cm).query(scan.vertices_cm)[0] < 0.3
        apart_cm = np.mean(KDTree(face.scan.vertices_cm).query(scan.vertices_cm[on_face])[0])
        eyes = marks_of(("left_eye", "right_eye"), SCHEME, scan.points_cm)
        marks = np.vstack([eyes, scan.points_cm[_NOSE_AND_LIP, :2]])
        left, right, nose, lip = 10 * np.linalg.norm(face.fiducials_cm[:, :2] - marks, axis=1)
        rows.append([10 * apart_cm, (left + right) / 2, nose, lip])
    return [len(scan.vertices_cm), len(face.scan.vertices_cm), *np.mean(rows, axis=0)]


def _figure(setup: Setup) -> Figure:
    found = clustering(setup)
    faces = [cluster.representative for cluster in found.clusters]
    figure = Figure((9, 4.6), layout="constrained")
    axes = figure.subplot_mosaic("aab;ccc;ddd", height_ratios=(3, 1.5, 1.1))

    axes["a"].plot(list(found.silhouettes), list(found.silhouettes.values()), "o-")
    axes["a"].axvline(len(faces), color="grey", linestyle=":")
    axes["a"].set(xlabel="Clusters", ylabel="Mean silhouette", xticks=list(found.silhouettes)[::2])

    axes["b"].imshow(_portraits(faces[0], LAMPS[13][:1])[0], extent=(0, _SIDE_PX, _SIDE_PX, 0))
    to_cm = np.linalg.inv(np.vstack([to_region(seen_points(faces[0], FRONTAL)), (0, 0, 1)]))[:2]
    for line in LINES:
        axes["b"].plot(*transform(_VIEW, transform(to_cm, line * REGION_PX)).T, "w", linewidth=0.5)
    axes["c"].imshow(np.hstack([_portraits(face, LAMPS[13][3:4])[0] for face in faces[:9]]))
    axes["d"].imshow(np.hstack(_portraits(faces[0], LAMPS[13])))
    titles = {"b": "The 22 lines", "c": "Representative faces", "d": "The 13 lamps"}
    for name, title in titles.items():
        axes[name].set_title(title, fontsize=10)
        axes[name].set_axis_off()
    return figure


def _portraits(scan: Scan, lamps: Floats) -> list[Pixels]:
    sitting = Sitting(scan, FRONTAL, _VIEW, (_SIDE_PX, _SIDE_PX))
    return [sitting.photograph(Light(*rotation.direction_angles(lamp), 0.85)) for lamp in lamps]
