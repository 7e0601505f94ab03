"""Fits one head to all of a person's photos at once, which labels their profiles.

The front gives the places of the features, and the outlines against the plain backdrop give
their depth. A profile's own points count for little, since they are the network's first guess.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from streamrect.arrays import Floats, Indices, Pixels
from streamrect.face import chart as charts
from streamrect.face import rotation
from streamrect.face.profile import POINTS
from streamrect.face.scheme import Y_UP, Scheme, morph, project, rigid_effects
from streamrect.frame import HeadFit
from streamrect.training.ict import INNER_FACE, IctHead
from streamrect.training.trials import EXPRESSIONS

_PASSES = 7
_OUTLINE_ERROR_CM = 0.1
_EXPRESSION_SLACK, _TURN_SLACK_RAD, _ZOOM_SLACK = 0.12, 0.03, 0.03


@dataclass(eq=False)
class Photo:
    rgb: Pixels
    alpha: Floats
    points_px: Floats
    head: HeadFit


class JointFit:
    def __init__(self, ict: IctHead, scheme: Scheme, vertices: Indices) -> None:
        self._scheme, self._vertices = scheme, vertices[POINTS]
        self._mean = ict.mean[INNER_FACE]
        expression = [ict.expression[name] for name in EXPRESSIONS]
        self._modes = np.concatenate([ict.identity, expression])[:, INNER_FACE].copy()
        self._count = len(ict.identity)
        _, y, z = ict.mean[INNER_FACE].T
        self._bands = [
            np.flatnonzero((np.abs(y - level) < 0.2) & (z > 6)) for level in np.arange(-7.6, 7, 0.3)
        ]

    def refine(self, photos: Sequence[Photo]) -> None:
        """Gauss–Newton on the shared identity, and on each photo's pose and expression."""
        count, own = self._count, 6 + len(EXPRESSIONS)
        starts = [photo.head for photo in photos]
        distances = [_signed_distance(photo.alpha) for photo in photos]
        identity = np.zeros(count, np.float32)
        for _ in range(_PASSES):
            system = np.diag(np.append(np.ones(count), np.zeros(own * len(photos))))
            wanted: Floats = np.append(-identity, np.zeros(own * len(photos)))
            for index, (photo, start) in enumerate(zip(photos, starts, strict=True)):
                head = photo.head = replace(photo.head, identity=identity)
                effects, misses = self._evidence(photo, distances[index])
                mine = count + own * index + np.arange(own)
                unknowns = np.concatenate([mine[:6], np.arange(count), mine[6:]])
                system[np.ix_(unknowns, unknowns)] += effects @ effects.T
                wanted[unknowns] += effects @ misses
                slack = (
                    [_TURN_SLACK_RAD] * 3 + [_ZOOM_SLACK, 9, 9] + [_EXPRESSION_SLACK] * (own - 6)
                )
                back = [
                    *rotation.to_vector(start.rotation @ head.rotation.T),
                    np.log(starts[0].px_per_cm / head.px_per_cm),
                    *(0, 0),
                    *(np.maximum(start.expression, 0) - head.expression),
                ]
                system[mine, mine] += np.power(slack, -2.0)
                wanted[mine] += np.power(slack, -2.0) * back
            step = np.linalg.solve(system, wanted)
            identity = (identity + step[:count]).astype(np.float32)
            for photo, change in zip(photos, step[count:].reshape(-1, own), strict=True):
                photo.head = _moved(replace(photo.head, identity=identity), change)

    def _evidence(self, photo: Photo, distance: Floats) -> tuple[Floats, Floats]:
        """How each unknown moves each observation, and its miss, in units of its error."""
        head, scheme = photo.head, self._scheme
        view = head.rotation[2]
        shape = morph(self._mean, self._modes, head.identity, head.expression)

        def effects_at(vertices: Indices) -> Floats:
            rigid = rigid_effects(shape[vertices] @ head.rotation.T)
            return np.concatenate([rigid, self._modes[:, vertices] @ head.rotation[:2].T])

        expected = project(head, shape[self._vertices] + scheme.slip_cm(view)[POINTS])
        misses = (photo.points_px[POINTS, :2] - expected) * Y_UP[:2] / head.px_per_cm
        hidden = shape[self._vertices, 0] * view[0] < -0.8
        error_cm = np.interp(abs(view[0]), (0.2, 0.65, 0.95), (0.08, 0.18, 0.4)) * (1 + 2 * hidden)
        effects = (effects_at(self._vertices) / error_cm[:, None]).reshape(-1, 2 * len(POINTS))
        misses = (misses / error_cm[:, None]).ravel()
        if abs(view[0]) < 0.85:  # Short of profile, the far outline is too often hair.
            return effects, misses

        reach = shape @ head.rotation[0] * np.sign(head.rotation[0, 2])
        outline = np.array([band[reach[band].argmax()] for band in self._bands])
        away_px, *slope = charts.sample(distance, project(head, shape[outline])[None])[0].T
        away_cm = away_px / head.px_per_cm
        precision = 1 / np.hypot(_OUTLINE_ERROR_CM, 0.7 * away_cm)
        outward = np.einsum("knd,dn->kn", effects_at(outline), np.array(slope) * Y_UP[:2, None])
        return np.hstack([effects, outward * precision]), np.append(misses, -away_cm * precision)


def _signed_distance(alpha: Floats) -> Floats:
    """Pixels outside the person's outline, and the slope of that in x and y."""
    outside, inside = (
        cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, 5)
        for side in (alpha < 0.5, alpha >= 0.5)
    )
    distance = cv2.GaussianBlur(outside - inside, (0, 0), 1)
    return np.dstack([distance, *np.gradient(distance)[::-1]])


def _moved(head: HeadFit, change: Floats) -> HeadFit:
    x, y = (head.origin_px + head.px_per_cm * change[4:6] * Y_UP[:2]).tolist()
    return replace(
        head,
        rotation=rotation.from_vector(change[:3]) @ head.rotation,
        px_per_cm=head.px_per_cm * float(np.exp(change[3])),
        origin_px=(x, y),
        expression=(head.expression + change[6:]).astype(np.float32),
    )
