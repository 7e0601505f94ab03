"""Shows cutouts to the landmark network as cameras would, and notes its inner layers."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import Crop, transform
from streamrect.face import landmarks, rotation
from streamrect.face.landmarks import INPUT_PX, crop_around
from streamrect.face.profile import MASK_SIDE, MIRRORED_POINTS, POINTS
from streamrect.face.scheme import Scheme
from streamrect.training.profile.cutouts import Cutout
from streamrect.training.profile.wardrobe import noise, swatch
from streamrect.training.scene import cluttered_backdrop

Example = dict[str, Floats]

_SIZE = INPUT_PX, INPUT_PX
_MIRROR = np.diag([-1, 1, 1])


class Camera:
    def __init__(self, scheme: Scheme, photos: Sequence[Pixels], rng: np.random.Generator) -> None:
        self._rng, self._photos = rng, photos
        self._network = landmarks.load()
        self._clutter = [cluttered_backdrop(_SIZE, rng) for _ in range(200)]
        self._grain = rng.standard_normal((2 * INPUT_PX, 2 * INPUT_PX, 3), np.float32)
        twins = KDTree(scheme.mean).query(scheme.mean @ _MIRROR)[1]
        modes, mirrored = (
            each.reshape(len(each), -1) for each in (scheme.modes, scheme.modes[:, twins] @ _MIRROR)
        )
        self._mirror_shape = np.eye(len(modes))
        own = slice(scheme.identity_count)
        self._mirror_shape[own, own] = mirrored[own] @ np.linalg.pinv(modes[own], rcond=0.01)

    def shoot(self, cutout: Cutout) -> Example:
        rgb, truth = self.picture(cutout)
        _, _, *tensors = self._network(landmarks.prepared(rgb))
        return truth | {f"tensor{i}": each.astype(np.float16) for i, each in enumerate(tensors)}

    def picture(self, cutout: Cutout) -> tuple[Pixels, Example]:
        """One crop, as the tracker or a detection might place it, and the truth about it."""
        rng = self._rng
        crop, on_face = self._crop(crop_around(cutout.points_px))
        to_crop = crop.to_output(INPUT_PX)
        turn = rotation.from_angles(0, 0, -crop.roll_deg) @ cutout.rotation
        points, shape = POINTS, cutout.shape
        if rng.random() < 0.5:
            to_crop[0] = (0, 0, INPUT_PX) - to_crop[0]
            turn, points = _MIRROR @ turn @ _MIRROR, MIRRORED_POINTS
            shape = shape @ self._mirror_shape
        # OpenCV puts pixel centres at whole numbers.
        warp = np.column_stack([to_crop[:, :2], transform(to_crop, np.full((1, 2), 0.5))[0] - 0.5])
        rgba = cv2.warpAffine(cutout.rgba, warp, _SIZE)
        clear = 255 - rgba[..., 3]
        behind = cv2.multiply(self._backdrop(), cv2.merge((clear,) * 3), scale=1 / 255)
        rgb = cv2.add(behind, cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))
        covered = np.maximum(cv2.warpAffine(cutout.covered, warp, _SIZE), clear)
        if rng.random() < 0.3:
            thing, outline = self._obstacle(rgb[88:104, 88:104].mean(axis=(0, 1)))
            rgb, covered = _over(rgb, thing, outline), np.maximum(covered, outline)
        if rng.random() < 0.1:  # The edge of the frame.
            edge = (
                np.s_[: rng.integers(10, 65)]
                if rng.random() < 0.5
                else np.s_[-rng.integers(10, 65) :]
            )
            strip = (edge,) if rng.random() < 0.5 else (np.s_[:], edge)
            rgb[strip], covered[strip] = 0, 255
        mask = cv2.resize(covered, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA)
        shows = turn[2, 2] > -0.3 and mask[8:16, 8:16].mean() < 215
        return self._filmed(rgb), {
            "present": np.array(on_face and shows, np.float32),
            "axes": turn.T[1:].ravel().astype(np.float32),
            "shape": shape.astype(np.float32),
            "points": (transform(to_crop, cutout.points_px[points]) / INPUT_PX - 0.5).astype("f"),
            "covered": (mask / 255).astype(np.float16),
        }

    def _crop(self, true: Crop) -> tuple[Crop, bool]:
        rng, kind = self._rng, self._rng.random()
        if kind < 0.08:
            angle, zoom = rng.uniform(0, 2 * np.pi), rng.uniform(0.25, 1)
            away = rng.uniform(0.5, 1) * true.side_px * (np.cos(angle) + 1j * np.sin(angle))
            x, y = true.x_px + away.real, true.y_px + away.imag
            return Crop(x, y, zoom * true.side_px, rng.normal(0, 40)), False
        rough = 1 if kind < 0.3 else 0.28
        dx, dy, log_zoom, roll_deg = rough * rng.normal(0, (0.1, 0.08, 0.17, 16))
        return replace(
            true,
            x_px=true.x_px + dx * true.side_px,
            y_px=true.y_px + dy * true.side_px,
            side_px=true.side_px * np.exp(log_zoom),
            roll_deg=true.roll_deg + roll_deg,
        ), True

    def _backdrop(self) -> Pixels:
        rng = self._rng
        if rng.random() < 0.3:
            return self._clutter[rng.integers(len(self._clutter))]
        backdrop = swatch(self._photos, rng, INPUT_PX)
        plain = np.full_like(backdrop, 255 * rng.random())
        share = min(max(rng.uniform(-0.7, 1.3), 0), 1)
        return cv2.addWeighted(backdrop, 1 - share, plain, share, 0)

    def _obstacle(self, skin: Floats) -> tuple[Pixels, Pixels]:
        """A hand, or any thing, reaching in from the side."""
        rng = self._rng
        outline = np.zeros(_SIZE, np.uint8)
        thing = swatch(self._photos, rng, INPUT_PX)
        angle = rng.normal(np.pi / 2, 1.2)
        along, across = np.exp(1j * angle), 1j * np.exp(1j * angle)
        tip = 96 + 96j + rng.uniform(10, 55) * along + rng.normal(0, 18) * across
        fingers = 4 if rng.random() < 0.5 else 1
        width_px = int(rng.integers(11, 17) if fingers > 1 else rng.integers(8, 60))
        for finger in range(fingers):
            start = tip + (finger - fingers // 2) * width_px * across + rng.uniform(0, 16) * along
            near, far = ((int(end.real), int(end.imag)) for end in (start, start + 200 * along))
            cv2.line(outline, near, far, (255,), width_px + 2, cv2.LINE_AA)
            for share, inset_px in ((0.6, -2), (0.85, 2), (rng.uniform(0.9, 1.15), 6)):
                if fingers > 1:
                    cv2.line(thing, near, far, (share * skin).tolist(), width_px - inset_px)
        return cv2.GaussianBlur(thing, (5, 5), 0), outline

    def _filmed(self, rgb: Pixels) -> Pixels:
        """Patchy light, a camera's curve and colours, few pixels, noise and compression."""
        rng = self._rng
        gain = np.exp(rng.uniform(0, 0.2) * noise(rng, (5, 5), INPUT_PX))
        rgb = cv2.multiply(rgb, cv2.merge((gain,) * 3), dtype=cv2.CV_8U)
        colour = 0 if rng.random() < 0.12 else rng.uniform(0.6, 1.4)
        mixing = colour * np.eye(3) + (1 - colour) * np.array([[0.3, 0.59, 0.11]] * 3)
        mixing *= np.exp(rng.normal(0, 0.07 * colour, (3, 1)) + rng.normal(-0.12, 0.18))
        levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0.1, 0.3))
        veil = 50 * rng.random() ** 4
        rgb = cv2.LUT(cv2.transform(rgb, mixing), (veil + (255 - veil) * levels).astype(np.uint8))
        side = int(INPUT_PX * min(rng.uniform(0.2, 1.7), 1))
        rgb = cv2.resize(cv2.GaussianBlur(rgb, (0, 0), 0.45 * INPUT_PX / side), (side, side))
        top, left = rng.integers(INPUT_PX, size=2)
        grain = self._grain[top : top + side, left : left + side]
        rgb = cv2.addWeighted(rgb, 1, grain, 7 * rng.random() ** 2, 0, dtype=cv2.CV_8U)
        if rng.random() < 0.5:
            quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 95))
            rgb = np.asarray(cv2.imdecode(cv2.imencode(".jpg", rgb, quality)[1], cv2.IMREAD_COLOR))
        return cv2.resize(rgb, _SIZE)


def _over(under: Pixels, over: Pixels, opacity: Pixels) -> Pixels:
    share = opacity.astype(np.float32) / 255
    return cv2.blendLinear(over, under, share, 1 - share)
