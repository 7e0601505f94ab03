"""Computes the head model and the skin model.

Textures need a fit, and a good fit needs textured heads to calibrate on. So a first fit is
calibrated on plain skin, that fit lifts the textures, and the textures calibrate the final one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from streamrect.arrays import Floats
from streamrect.face.head import HeadModel
from streamrect.face.landmarks import SCHEME
from streamrect.face.scheme import Scheme
from streamrect.training import ibug
from streamrect.training.calibrate import calibrate, find_vertices
from streamrect.training.charting import build_chart
from streamrect.training.ict import IctHead
from streamrect.training.london import extract_skins, mean_face
from streamrect.training.skins import SkinModel
from streamrect.training.trials import Trial, run_trials

T = TypeVar("T")

_PLAIN_SKINS = [
    np.full((8, 8, 3), colour, np.float32) for colour in ((0.55, 0.33, 0.24), (0.25, 0.13, 0.08))
]


class Progress(Protocol):
    def __call__(self, items: Iterable[T], /, *, description: str, total: int) -> Iterable[T]: ...


def train_head(
    ict: IctHead, people: list[list[Path]], renders: int, seed: int, progress: Progress
) -> tuple[HeadModel, SkinModel]:
    rng = np.random.default_rng(seed)

    def calibrated(
        skins: Sequence[Floats], count: int, description: str
    ) -> tuple[Scheme, list[Trial]]:
        running = run_trials(ict, skins, count, rng)
        trials = list(progress(running, description=description, total=count))
        return calibrate(ict, trials, find_vertices(ict, trials)), trials

    rough, _ = calibrated(_PLAIN_SKINS, renders // 4, "Plain heads")
    lifting = extract_skins(ict, rough, people)
    skins = list(progress(lifting, description="London people", total=len(people)))
    scheme, trials = calibrated(skins, renders, "Textured heads")
    chart = build_chart(ict)
    chart = replace(chart, mean_face=mean_face(chart, scheme, people))
    outlined = list(ibug.simulate(ict, trials, rng))
    schemes = {SCHEME: scheme, ibug.SCHEME: calibrate(ict, outlined, ibug.VERTICES)}
    return HeadModel(chart, schemes), SkinModel.learn(skins)
