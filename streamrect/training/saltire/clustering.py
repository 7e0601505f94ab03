"""Sorts faces into types of structure (section 3), and gives each type its face (section 4)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from streamrect.arrays import Floats, Indices
from streamrect.face import rotation
from streamrect.training.saltire.fiducials import NOSE
from streamrect.training.saltire.resampling import FaceModel
from streamrect.training.scans import Scan

CLUSTER_COUNTS = range(15, 36)
_RESTARTS = 5


@dataclass(frozen=True, eq=False)
class Cluster:
    representative: Scan
    """The mean of the members' shapes and textures."""
    members: list[Scan]


@dataclass(frozen=True, eq=False)
class Clustering:
    clusters: list[Cluster]
    silhouettes: dict[int, float]
    """The mean silhouette for each number of clusters that was tried."""


def cluster_faces(faces: Sequence[FaceModel], seed: int) -> Clustering:
    destination = np.mean([face.fiducials_cm for face in faces], axis=0)
    faces = [normalize(face, destination) for face in faces]
    labels, silhouettes = adaptive_k_means(np.array([structure(face) for face in faces]), seed)
    groups = [[faces[i].scan for i in np.flatnonzero(labels == k)] for k in np.unique(labels)]
    return Clustering([Cluster(average(group), group) for group in groups], silhouettes)


def normalize(face: FaceModel, destination_cm: Floats) -> FaceModel:
    """Three rotations, three translations and a vertical stretch, fitted to the four points."""

    def moved(seven: Floats, points_cm: Floats) -> Floats:
        turned = points_cm @ rotation.from_vector(seven[:3]).T
        points: Floats = turned * (1, 1 + seven[6], 1) + seven[3:6]
        return points

    def misses(seven: Floats) -> Floats:
        return np.ravel(moved(seven, face.fiducials_cm) - destination_cm)

    best = least_squares(misses, np.zeros(7), method="lm").x
    # Then every nose tip is laid on the same base point.
    best[3:6] -= misses(best).reshape(4, 3)[NOSE]
    scan = face.scan
    vertices, points = (
        moved(best, p).astype(np.float32) for p in (scan.vertices_cm, scan.points_cm)
    )
    scan = replace(scan, vertices_cm=vertices, points_cm=points)
    return FaceModel(scan, moved(best, face.fiducials_cm))


def structure(face: FaceModel) -> Floats:
    """The nine coordinates of the three points other than the nose tip."""
    return np.delete(face.fiducials_cm, NOSE, axis=0).ravel()


def adaptive_k_means(structures: Floats, seed: int) -> tuple[Indices, dict[int, float]]:
    """The clustering with the greatest mean silhouette. Too few faces are each their own."""
    different = len(np.unique(structures, axis=0))
    labels = {
        count: KMeans(count, n_init=_RESTARTS, random_state=seed).fit_predict(structures)
        for count in CLUSTER_COUNTS
        if count < different
    }
    if not labels:
        return np.arange(len(structures)), {}
    silhouettes = {k: float(silhouette_score(structures, found)) for k, found in labels.items()}
    return labels[max(silhouettes, key=silhouettes.__getitem__)], silhouettes


def average(scans: Sequence[Scan]) -> Scan:
    names = "vertices_cm", "colours", "gloss", "points_cm"
    means = {name: np.mean([getattr(scan, name) for scan in scans], axis=0) for name in names}
    return replace(scans[0], **means)
