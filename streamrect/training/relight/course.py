"""Fits the relighting network to simulated examples, with PyTorch."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn import functional

from streamrect.arrays import Floats
from streamrect.face.chart import Chart
from streamrect.face.layers import mirrored
from streamrect.face.relighter import LAYERS, PLACES, WINDOW, blend, forward
from streamrect.face.tone import GAMMA
from streamrect.training.head import Progress
from streamrect.training.ict import IctHead
from streamrect.training.optimizer import Muon, dense_layers
from streamrect.training.relight.simulation import Simulator, invent_relief

_FACES_PER_STEP = 5
_STEPS_PER_HEAD = 30
_STRANGERS, _MISTAKEN_COST = 400, 0.3
_BORROWING_COST = 0.02
"""Against the error in grey levels from 0 to 1, so that what can be seen stays the person's own."""


def train_relighter(
    ict: IctHead, chart: Chart, fronts: Sequence[Floats], steps: int, seed: int, progress: Progress
) -> dict[str, Floats]:
    torch.manual_seed(seed)
    rng, heads = np.random.default_rng(seed), steps // _STEPS_PER_HEAD + 1
    counting = progress(range(heads), description="Simulated heads", total=heads)
    simulator = Simulator(chart, fronts, [invent_relief(ict, rng) for _ in counting], rng)
    weights = dense_layers(LAYERS, exits=["answer"])
    hidden = [weights[name] for name in LAYERS if name not in ("answer", "setting")]
    weights |= {name: torch.zeros(shape, requires_grad=True) for name, shape in PLACES.items()}
    optimizer = Muon(hidden, weights.values(), steps, rate=0.5)
    face, mean = (torch.from_numpy(each[WINDOW]) for each in (chart.reach, chart.mean_luma))
    strangers = mean[None]
    for _ in progress(range(steps), description="Training", total=steps):
        examples = [each for _ in range(_FACES_PER_STEP) for each in simulator.examples()]
        batch = {k: torch.from_numpy(np.stack([e[k] for e in examples])) for k in examples[0]}
        answer = forward(convolve, weights, batch["cells"], batch["setting"])
        own, other, made_up, legible = blend(torch.exp, answer, batch["seen"])
        relit = own * batch["had"] + other * mirrored(batch["had"]) + made_up * mean
        pictures, counts = (relit + 1e-3) ** (1 / GAMMA), face * batch["seen"]
        errors = _errors(pictures - batch["wanted"]) + _BORROWING_COST * (1 - legible)
        mistaken = _mistaken(pictures, batch["wanted"], counts, strangers)
        optimizer.step(10 * (counts * errors).sum() / counts.sum() + _MISTAKEN_COST * mistaken)
        strangers = torch.cat([batch["wanted"][::2], strangers])[:_STRANGERS]
    return {name: each.detach().numpy() for name, each in weights.items()}


def _errors(misses: torch.Tensor) -> torch.Tensor:
    """Edges count too, or a blur would be the safest answer."""
    return misses.abs() + sum((misses - misses.roll(1, axis)).abs() for axis in (1, 2))


def _mistaken(
    pictures: torch.Tensor, wanted: torch.Tensor, counts: torch.Tensor, strangers: torch.Tensor
) -> torch.Tensor:
    """Whether a picture correlates better with someone else. The average face would."""
    pictures, wanted, counts, strangers = (
        each.flatten(1) for each in (pictures, wanted, counts, strangers)
    )
    shares = counts / counts.sum(1, keepdim=True)

    def standardized(values: torch.Tensor) -> torch.Tensor:
        centred = values - (shares * values).sum(1, keepdim=True)
        return centred * (shares * centred.square()).sum(1, keepdim=True).rsqrt()

    probes = shares * standardized(pictures)
    variances = shares @ strangers.square().T - (shares @ strangers.T).square()
    others = probes @ strangers.T * (variances + 1e-5).rsqrt()
    own = (probes * standardized(wanted)).sum(1, keepdim=True)
    return functional.softplus(torch.logsumexp((others - own + 0.1) / 0.04, 1)).mean()


def convolve(weights: Mapping[str, torch.Tensor], name: str, cells: torch.Tensor) -> torch.Tensor:
    kernel = weights[name].reshape(3, 3, cells.shape[-1], -1).permute(3, 2, 0, 1)
    planes = functional.conv2d(
        cells.permute(0, 3, 1, 2), kernel, weights[f"{name}_bias"], padding=1
    )
    return planes.permute(0, 2, 3, 1)
