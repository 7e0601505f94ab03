"""The whole training: first on rendered heads, and then on the London photos as well.

Each step leaves its result in a work folder, and is skipped if that is already there.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face.scheme import Scheme
from streamrect.training.head import Progress
from streamrect.training.ict import IctHead
from streamrect.training.london import extract_skins
from streamrect.training.profile.cutouts import Cutout, rendered_cutouts
from streamrect.training.profile.descent import Descent
from streamrect.training.profile.examples import Camera
from streamrect.training.profile.photos import Labeller

_SHARD_RENDERS = 300
_CROPS_PER_RENDER, _CROPS_PER_PHOTO = 9, 5
_FIRST_STEPS_PER_RENDER, _SECOND_STEPS_PER_RENDER = 0.8, 0.14
_SECOND_RATE = 0.25
_PHOTO_SHARE = 0.3


@dataclass(frozen=True)
class Course:
    ict: IctHead
    scheme: Scheme
    backdrops: Sequence[Pixels]
    renders: int
    seed: int
    work: Path
    progress: Progress

    def train(self, people: list[list[Path]], hold_out: bool) -> dict[str, Floats]:
        """Every second person is kept out of the renders, and with `hold_out`, out of it all."""
        rendered = self._rendered([paths[:3] for paths in people[::2]])
        descent = Descent(self.scheme, _read(rendered), self.seed)
        count = descent.count
        self._descend(descent, np.arange(count), _FIRST_STEPS_PER_RENDER, 1, "rendered")

        labeller = Labeller(self.ict, self.scheme, descent.arrays())
        photographed = self._photographed(labeller, people, 2 if hold_out else 1)
        descent.replace_examples(lambda: _read(rendered + photographed))
        photos = np.arange(count, descent.count)
        repeated = np.resize(photos, round(count * _PHOTO_SHARE / (1 - _PHOTO_SHARE)))
        chosen, name = np.append(np.arange(count), repeated), "half" if hold_out else "everyone"
        self._descend(descent, chosen, _SECOND_STEPS_PER_RENDER, _SECOND_RATE, name)
        return descent.arrays()

    def _rendered(self, people: list[list[Path]]) -> list[Path]:
        shards = {s: self.work / f"rendered-{s}" for s in range(0, self.renders, _SHARD_RENDERS)}
        missing = [start for start, shard in shards.items() if not shard.exists()]
        skins = list(extract_skins(self.ict, self.scheme, people)) if missing else []
        for start in self.progress(missing, description="Rendered heads", total=len(missing)):
            rng = np.random.default_rng([self.seed, start])
            cutouts = rendered_cutouts(self.ict, self.scheme, skins, self.backdrops, rng)
            some = islice(cutouts, min(_SHARD_RENDERS, self.renders - start))
            self._write(shards[start], some, _CROPS_PER_RENDER, rng)
        return list(shards.values())

    def _photographed(self, labeller: Labeller, people: list[list[Path]], step: int) -> list[Path]:
        shards = {index: self.work / f"person-{index}" for index in range(0, len(people), step)}
        for index in self.progress(shards, description="London people", total=len(shards)):
            if not shards[index].exists():
                rng = np.random.default_rng([self.seed, index, 1])
                cutouts = labeller.cutouts(people[index], rng)
                self._write(shards[index], cutouts, _CROPS_PER_PHOTO, rng)
        return list(shards.values())

    def _write(
        self, shard: Path, cutouts: Iterable[Cutout], crops: int, rng: np.random.Generator
    ) -> None:
        camera = Camera(self.scheme, self.backdrops, rng)
        examples = [camera.shoot(cutout) for cutout in cutouts for _ in range(crops)]
        partial = shard.with_suffix(".partial")
        partial.mkdir(exist_ok=True)
        for name in examples[0]:
            np.save(partial / name, np.stack([example[name] for example in examples]))
        partial.rename(shard)

    def _descend(
        self, descent: Descent, chosen: Floats, steps_per_render: float, rate: float, name: str
    ) -> None:
        steps = max(round(steps_per_render * self.renders), 1)
        running = descent.run(chosen, steps, rate, self.work / f"{name}.npz")
        for _ in self.progress(running, description="Training", total=steps):
            pass


def _read(shards: Sequence[Path]) -> dict[str, Floats]:
    return {
        file.stem: np.concatenate([np.load(shard / file.name, mmap_mode="r") for shard in shards])
        for file in sorted(shards[0].iterdir())
    }
