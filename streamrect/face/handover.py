"""Joins the two networks' answers into one that holds from the front to full profile.

Face Mesh places the points while it can. As the head turns, or as Face Mesh loses it, they pass
smoothly to the profile network's head, so the hand-over does not show in a slow turn.
"""

from dataclasses import replace

import numpy as np

from streamrect.arrays import Floats
from streamrect.boxes import Crop
from streamrect.face import landmarks
from streamrect.face.landmarks import Sighting
from streamrect.face.reading import Reader, Reading
from streamrect.face.scheme import Scheme, project
from streamrect.frame import HeadHint
from streamrect.picture import Picture

_FRONTAL_SHARE = 0.5
"""The networks err about equally there, and in different ways, so the head is their mean."""


class Handover:
    def __init__(self, weights: dict[str, Floats], scheme: Scheme) -> None:
        self._reader = Reader(weights, scheme)
        self._scheme = scheme

    def __call__(self, picture: Picture, crop: Crop) -> Sighting:
        points_px, mesh_logit, tensors = landmarks.look(picture, crop)
        reading = self._reader.read(tensors, crop)
        head, own_logit = reading.head, _on_mesh_scale(reading)
        view = head.rotation[2]
        # From the front, a face that Face Mesh doubts is more often hidden than hard.
        lost = np.interp(mesh_logit, (0, 8), (1, 0)) * np.interp(view[2], (0.82, 0.94), (1, 0))
        believed = float(np.interp(own_logit - mesh_logit, (-16, -10), (0, 1)))
        share = max(self._scheme.handed_over(view), float(lost)) * believed

        points_cm = self._scheme.expected_cm(head, view)
        depth_px = points_cm @ (head.px_per_cm * view).astype(np.float32)
        points_px[:, 2] += depth_px.mean() - points_px[:, 2].mean()
        points_px += share * (np.column_stack([project(head, points_cm), depth_px]) - points_px)
        sighting = landmarks.sighted(points_px, mesh_logit + share * (own_logit - mesh_logit), crop)
        least = _FRONTAL_SHARE * float(np.interp(head.misfit, (1.6, 3), (1, 0)))
        hint = HeadHint(head, 1 - (1 - share) * (1 - least), reading.covered_at(points_px))
        return replace(sighting, hint=hint)


def _on_mesh_scale(reading: Reading) -> float:
    """The tracker's thresholds are Face Mesh's logits. Doubt of the turn is doubt of the face."""
    return 1.4 * reading.presence_logit - 9 * max(reading.head.misfit - 1.3, 0)
