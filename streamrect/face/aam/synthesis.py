"""The paper's Figure 3: from a face in its class to a frontal, evenly lit one."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import transform
from streamrect.face.aam.classes import FRONTAL, ViewClass
from streamrect.face.aam.fit import refine, weights_of_shape
from streamrect.face.aam.model import AamModel, regress
from streamrect.face.aam.patch import Patch
from streamrect.face.aam.shape import from_vector, mirror, to_mesh, to_xy
from streamrect.face.aam.warp import DETAIL_PX, TEXTURE_PX, resized, to_rgb, to_square
from streamrect.face.chart import ramp, weigh
from streamrect.face.landmarks import SCHEME
from streamrect.face.templates import Template, marks_of

_USUAL_MISS = 0.16
_MOST_DETAIL = 0.4
"""In log levels. What differs more from the model is seldom the face: a hand, or the background."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """What one view says of the frontal face. All is shape-free, and the right way round."""

    shape: Floats
    texture: Floats
    detail: Floats
    """What the class's modes missed, at the detailed size."""
    gains: Floats
    """(2, side, side), for `detail` and for its mirror image."""
    seen: Floats

    def mirrored(self) -> "Prediction":
        texture, detail, seen = (cv2.flip(a, 1) for a in (self.texture, self.detail, self.seen))
        return Prediction(mirror(self.shape), texture, detail, self.gains[..., ::-1], seen)


def predict(
    model: AamModel, view_class: ViewClass, patch: Patch, *, refined: bool = True
) -> Prediction:
    warp, own = model.warp, model.classes[view_class]

    # Shape and texture weights in the face's own class (equations 6 and 7).
    shape = refine(warp, own, patch) if refined else patch.shape
    texture, known = patch.texture(warp, shape), patch.known(warp, shape)
    values, counted = texture.reshape(-1, 3)[own.texels].ravel(), known.ravel()[own.texels]
    shape_weights = weights_of_shape(own, shape)
    texture_weights = own.texture.weights_of(values, counted.repeat(3))

    # Each goes to the frontal class by its own regression.
    frontal_shape = model.classes[FRONTAL].shape.vector_of(
        regress(shape_weights, own.shape_regression)
    )
    frontal_texture = model.canvas.vector_of(regress(texture_weights, own.texture_regression))

    # Beyond the paper: what the modes missed, which is most of what makes a likeness.
    missed = to_square(values - own.texture.vector_of(texture_weights), own.texels)
    detail = patch.detailed_texture(warp, shape) - resized(texture - missed, DETAIL_PX)
    trust = _trust(missed) if view_class != FRONTAL else 1
    usable = trust * ramp(cv2.GaussianBlur(known, (0, 0), 1.5), 0.7, 1)
    return Prediction(
        from_vector(frontal_shape),
        frontal_texture.reshape(TEXTURE_PX, TEXTURE_PX, 3),
        _MOST_DETAIL * np.tanh(detail / _MOST_DETAIL),
        own.detail_gains * np.stack([usable, usable[:, ::-1]]),
        to_square(counted, own.texels)[..., 0],
    )


def paint(
    model: AamModel,
    predictions: Sequence[Prediction],
    shares: Floats,
    template: Template,
    *,
    detail: bool = True,
) -> tuple[Pixels, Pixels]:
    """The frontal picture and its mask, from views whose shares sum to one. The first leads."""
    shape = shares @ np.array([each.shape for each in predictions])
    coarse = np.tensordot(shares.astype(np.float32), [each.texture for each in predictions], 1)
    seen = cv2.blur(np.max([each.seen for each in predictions], axis=0), (3, 3))
    texture = resized(coarse, DETAIL_PX) + model.fine
    if detail:
        for image, gain in _details(predictions, shares):
            texture += weigh(image - model.fine, resized(gain, DETAIL_PX))

    to_output = template.to_output(marks_of(template.marks, SCHEME, to_mesh(shape)))
    shape_px = transform(to_output, to_xy(shape)) @ (1, 1j)
    images = [to_rgb(texture), cv2.convertScaleAbs(seen, alpha=255)]
    frontal, mask = model.warp.paint(images, shape_px, template.side_px)
    return frontal, mask


def _trust(missed: Floats) -> Floats:
    """Where a turned or side-lit face is far from its model, the cause is the view or the lamp."""
    variance = cv2.GaussianBlur((missed**2).mean(axis=2), (0, 0), 3)
    trust: Floats = 1 / (1 + (variance / _USUAL_MISS**2) ** 2)
    return trust


def _details(predictions: Sequence[Prediction], shares: Floats) -> list[tuple[Floats, Floats]]:
    """Each view's detail and its mirror image, with how much of each to add."""
    gains = np.array([share * each.gains for share, each in zip(shares, predictions, strict=True)])
    total = gains.sum(axis=(0, 1))
    for number in range(len(predictions)):
        # A mirror image is not needed where another view saw the real thing.
        for other in (*predictions[:number], *predictions[number + 1 :]):
            gains[number, 1] *= 1 - cv2.blur(other.seen, (5, 5))
    gains = (gains * total / (gains.sum(axis=(0, 1)) + 1e-3)).astype(np.float32)
    images = [image for each in predictions for image in (each.detail, cv2.flip(each.detail, 1))]
    return list(zip(images, gains.reshape(-1, TEXTURE_PX, TEXTURE_PX), strict=True))
