"""The paper's offline stage: two PCAs for each class, and two regressions to the frontal class."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.linalg import eigh

from streamrect.arrays import Floats, Indices
from streamrect.face.aam.classes import CLASSES, FRONTAL, ViewClass, apart
from streamrect.face.aam.model import AamModel, Appearance, Pca, regress
from streamrect.face.aam.shape import aligned, from_vector, to_vector
from streamrect.face.aam.warp import DETAIL_PX, TEXTURE_PX, resized, to_square
from streamrect.face.chart import mix, ramp
from streamrect.training.aam.samples import FEWEST_SUBJECTS, Sample, Subject, shape_free_frame

_TEXTURE_MODES, _SHAPE_MODES = 32, 16
_TEXTURE_RIDGE, _SHAPE_RIDGE = 0.3, 1.0
"""Noise on the weights, as a share of the last mode's variance."""
_TEXTURE_STEP = 0.002
"""The finest step worth storing, in log levels."""
_EXPOSURE_SPREAD, _CAST_SPREAD = 0.3, 0.08
_LEAST_STRETCH = 0.3
_HAIRLINE_TEXELS = 3
_DETAIL_BOOST = 1.5
"""Least squares shrinks what it is unsure of, and so blurs a face."""

Pair = tuple[Sample, Sample]


def learn(
    people: Sequence[Subject],
    heads: Sequence[Subject],
    seed: int,
    classes: Sequence[ViewClass] = CLASSES,
) -> AamModel:
    """From real people, from rendered heads, or from both. `classes` starts with the frontal.

    A class with too few subjects is left out, so that its faces go to the nearest other.
    """
    models: dict[ViewClass, Appearance] = {}
    for view_class in classes:
        rng = np.random.default_rng([seed, CLASSES.index(view_class)])
        of_people = [list(_real_pairs(person, view_class, heads, rng)) for person in people]
        of_heads = [list(head.pairs(view_class)) for head in heads]
        count = sum(map(bool, of_people or of_heads))
        if count >= FEWEST_SUBJECTS:
            pairs = [_exposed(pair, rng) for own in of_people + of_heads for pair in own]
            # With as many modes as people, the modes would hold each person's own face.
            models[view_class] = _learn_class(view_class, pairs, count // 2, models.get(FRONTAL))
    return _with_canvas(models, people or heads, np.random.default_rng(seed))


def _learn_class(
    view_class: ViewClass, pairs: Sequence[Pair], most_modes: int, frontal: Appearance | None
) -> Appearance:
    samples, fronts = zip(*pairs, strict=True)
    mean_shape = np.mean([sample.shape for sample in samples], axis=0)
    shapes = _shape_vectors(samples, mean_shape)
    texels = _texels_in_view(view_class, mean_shape)
    textures = _texture_vectors(samples, texels)

    # Shape and texture are kept apart, and textures keep their light.
    shape = principal_components(shapes, min(_SHAPE_MODES, most_modes))
    texture = principal_components(textures, min(_TEXTURE_MODES, most_modes), _TEXTURE_STEP)
    to_shape, to_texture = (frontal.shape, frontal.texture) if frontal else (shape, texture)
    to_texels = frontal.texels if frontal else texels

    front_shapes = _shape_vectors(fronts, from_vector(to_shape.mean))
    front_textures = _texture_vectors(fronts, to_texels)
    weights = texture.weights_of(textures)
    shape_regression = regression(
        shape.weights_of(shapes), to_shape.weights_of(front_shapes), _noise(shape, _SHAPE_RIDGE)
    )
    texture_regression = regression(
        weights, to_texture.weights_of(front_textures), _noise(texture, _TEXTURE_RIDGE)
    )

    missed = textures - texture.vector_of(weights)
    wanted = front_textures - to_texture.vector_of(regress(weights, texture_regression))
    gains = _detail_gains(to_square(missed, texels), to_square(wanted, to_texels))
    return Appearance(shape, texture, texels, shape_regression, texture_regression, gains)


def principal_components(vectors: Floats, count: int, least_step: float = 0.0) -> Pca:
    mean = vectors.mean(axis=0)
    centred = vectors - mean
    _, mixes = eigh(centred @ centred.T, subset_by_index=(len(vectors) - count, len(vectors) - 1))
    return _in_8_bits(mean, mixes.T[::-1] @ centred / len(vectors) ** 0.5, least_step)


def regression(inputs: Floats, outputs: Floats, noise: Floats) -> Floats:
    """Multivariate linear regression, as if each input had noise of that variance."""
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    normal = inputs.T @ inputs + len(inputs) * np.diag([*noise, 0])
    return np.linalg.solve(normal, inputs.T @ outputs).astype(np.float32)


def _noise(pca: Pca, share: float) -> Floats:
    variances = (pca.modes**2).sum(axis=1) + 1e-12
    noise: Floats = share * variances[-1] / variances
    return noise


def _in_8_bits(mean: Floats, modes: Floats, least_step: float) -> Pca:
    steps = np.maximum(np.abs(modes).max(axis=1) / 127, least_step + 1e-9).astype(np.float32)
    return Pca(mean.astype(np.float32), np.rint(modes / steps[:, None]).astype(np.int8), steps)


def _real_pairs(
    person: Subject, view_class: ViewClass, heads: Sequence[Subject], rng: np.random.Generator
) -> Iterator[Pair]:
    """A person's pictures in a class. If there are none, the nearest are moved into it.

    They are moved by what sets the two classes apart on a rendered head, so that a pose or a lamp
    that only the renderer offers is still learnt on real skin.
    """
    if view_class in person.samples or not heads:
        yield from person.pairs(view_class)
        return
    # A face that is turned further has hidden some of what this class shows.
    nearest = min(
        (each for each in person.samples if each.yaw_deg <= view_class.yaw_deg),
        key=lambda each: (apart(each, view_class), each.light != "even"),
    )
    for sample, front in person.pairs(nearest):
        head = heads[int(rng.integers(len(heads)))]
        before, after = head.samples[nearest][0], head.samples[view_class][0]
        shape = sample.shape + after.shape - before.shape
        yield Sample(shape, sample.texture + (after.texture - before.texture)), front


def _exposed(pair: Pair, rng: np.random.Generator) -> Pair:
    """As another camera would show both. The frontal face keeps its exposure and colour cast."""
    gain = rng.normal(0, _EXPOSURE_SPREAD) + rng.normal(0, _CAST_SPREAD, 3)
    row = np.tile(gain.astype(np.float32), (TEXTURE_PX, 1))
    sample, front = (Sample(each.shape, each.texture + row) for each in pair)
    return sample, front


def _texels_in_view(view_class: ViewClass, mean_shape: Floats) -> Indices:
    """The face, less what is folded away or seen at a glancing angle, and less a margin."""
    warp = shape_free_frame()
    stretch = warp.stretch(mean_shape)
    across = (np.arange(TEXTURE_PX) + 0.5) / TEXTURE_PX - 0.5
    # The far side is to the right. Whatever lies beyond a fold there is behind it, or in doubt.
    reach = np.interp(view_class.yaw_deg, (0, 20, 40, 62, 85), (1, 0.25, 0.19, 0.03, -0.015))
    squeezed = (stretch < _LEAST_STRETCH) & (across > 0) & (view_class.yaw_deg > 0)
    square = np.ones((3, 3), np.uint8)
    shown = cv2.erode((~squeezed).astype(np.uint8), square) * (across < reach) * warp.face
    # The top of the forehead is skin on some people and hair on others.
    shown *= np.roll(warp.face, _HAIRLINE_TEXELS, axis=0)
    return np.flatnonzero(cv2.morphologyEx(shown, cv2.MORPH_OPEN, square)).astype(np.int16)


def _detail_gains(missed: Floats, wanted: Floats) -> Floats:
    """Regress each texel of what the frontal face lacks on what the modes missed on both sides."""

    def product(first: Floats, second: Floats) -> Floats:
        total: Floats = np.einsum("nyxc,nyxc->yxc", first, second).sum(axis=2)
        return cv2.GaussianBlur(total, (0, 0), 1.5)

    other = cv2.flip(missed.reshape(-1, TEXTURE_PX, 3), 1).reshape(missed.shape)
    own, shared = product(missed, missed), product(missed, other)
    own += 0.05 * own.mean() + 1e-9
    normal = np.array([[own, shared], [shared, own[:, ::-1]]]).transpose(2, 3, 0, 1)
    moments = np.dstack([product(missed, wanted), product(other, wanted)])
    gains = np.moveaxis(np.linalg.solve(normal, moments[..., None])[..., 0], 2, 0).clip(0)
    gains /= np.maximum(gains.sum(axis=0), 1 / _DETAIL_BOOST)
    # Fade out short of the hidden part, and of the face's outline.
    seen = missed[0].any(axis=2).astype(np.float32)
    inner = ramp(cv2.GaussianBlur(seen, (0, 0), 1.2), 0.45, 0.95) * seen
    inner *= ramp(cv2.GaussianBlur(shape_free_frame().face, (0, 0), 3), 0.4, 1)
    # Rounded, so that the file compresses.
    return np.asarray(np.rint(64 * gains * np.stack([inner, inner[:, ::-1]])) / 64, np.float32)


def _with_canvas(
    models: dict[ViewClass, Appearance], subjects: Sequence[Subject], rng: np.random.Generator
) -> AamModel:
    """Extend the frontal modes past the face, by regression. There they are broad tones alone."""
    frontal = models[FRONTAL]
    fronts = [_exposed(pair, rng)[1] for subject in subjects for pair in subject.pairs(FRONTAL)]
    weights = frontal.texture.weights_of(_texture_vectors(fronts, frontal.texels))
    whole = np.array([front.texture.ravel() for front in fronts])
    solution = regression(weights, whole, _noise(frontal.texture, 30))
    *modes, mean = solution.reshape(-1, TEXTURE_PX, TEXTURE_PX, 3)

    modelled = to_square(np.ones(len(frontal.texels)), frontal.texels)[..., 0]
    blend = ramp(cv2.GaussianBlur(modelled, (0, 0), 2), 0.5, 1) * modelled
    own_modes = to_square(frontal.texture.modes, frontal.texels)
    modes = [
        mix(cv2.GaussianBlur(mode, (0, 0), 2), own, blend)
        for mode, own in zip(modes, own_modes, strict=True)
    ]
    mean = mix(mean, to_square(frontal.texture.mean, frontal.texels), blend)
    canvas = _in_8_bits(mean.ravel(), np.reshape(modes, (len(modes), -1)), _TEXTURE_STEP / 2)

    detailed = np.mean([subject.front_detail for subject in subjects], axis=0, dtype=np.float32)
    coarse = np.array([subject.front.texture for subject in subjects], np.float32).mean(axis=0)
    fine = detailed - resized(coarse, DETAIL_PX)
    fine = (fine + fine[:, ::-1]) / 2
    fine_levels = np.rint(128 * fine).clip(-127, 127).astype(np.int8)
    return AamModel(shape_free_frame(), models, canvas, fine_levels)


def _shape_vectors(samples: Sequence[Sample], over: Floats) -> Floats:
    return to_vector(np.array([aligned(sample.shape, over) for sample in samples]))


def _texture_vectors(samples: Sequence[Sample], texels: Indices) -> Floats:
    return np.array([sample.texture.reshape(-1, 3).take(texels, 0).ravel() for sample in samples])
