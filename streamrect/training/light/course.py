"""Simulates the examples and fits the light network to them, with PyTorch."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.spatial import KDTree

from streamrect.arrays import Floats
from streamrect.face.light import HIDDEN_LAYERS, LightModel, Probes, forward, layer_shapes
from streamrect.training.head import Progress
from streamrect.training.ict import IctHead
from streamrect.training.light.simulation import choose_probes, simulate_head
from streamrect.training.optimizer import Muon, dense_layers
from streamrect.training.skins import SkinModel

_BATCH = 1024
_STEPS_PER_HEAD = 25


def train_light(
    ict: IctHead, skins: SkinModel, heads: int, seed: int, progress: Progress
) -> LightModel:
    rng, probes = np.random.default_rng(seed), choose_probes(ict)
    parts = [
        simulate_head(ict, probes, skins.draw(rng), rng)
        for _ in progress(range(heads), description="Simulated heads", total=heads)
    ]
    parts += [_mirrored(probes, part) for part in parts]
    examples = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return LightModel(probes, descend(examples, _STEPS_PER_HEAD * heads, seed, progress))


def _mirrored(probes: Probes, examples: Mapping[str, Floats]) -> dict[str, Floats]:
    flip = np.array([-1, 1, 1], np.float32)
    twins = KDTree(probes.mean).query(probes.mean * flip)[1]
    flipped = {name: examples[name] * flip for name in ("view", "toward")}
    return {**examples, **flipped, "contrast": examples["contrast"][:, twins]}


def descend(
    examples: Mapping[str, Floats], steps: int, seed: int, progress: Progress
) -> dict[str, Floats]:
    torch.manual_seed(seed)
    contrast, view, toward, strength = (
        torch.from_numpy(examples[name]) for name in ("contrast", "view", "toward", "strength")
    )
    weights = dense_layers(layer_shapes(contrast.shape[1]), exits=["answer"])
    optimizer = Muon([weights[name] for name in HIDDEN_LAYERS], weights.values(), steps)
    for _ in progress(range(steps), description="Training", total=steps):
        rows = torch.randint(len(contrast), (_BATCH,))
        answer = forward(weights, contrast[rows].float(), view[rows])
        miss = (torch.nn.functional.normalize(answer[:, :3]) - toward[rows]).norm(dim=1)
        laplace = miss * torch.exp(-answer[:, 4]) + answer[:, 4]
        optimizer.step((laplace + 3 * (answer[:, 3] - strength[rows]).abs()).mean())
    return {name: each.detach().numpy() for name, each in weights.items()}
