"""Fits the network's weights, with PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from streamrect.arrays import Floats, Indices
from streamrect.face.profile import LAYERS, POINTS, Answer, forward
from streamrect.face.scheme import Scheme
from streamrect.storage import load_arrays, save_arrays
from streamrect.training.optimizer import Muon, dense_layers

_BATCH = 128
_CHECKPOINT, _CHECKPOINT_STEPS = ("checkpoint", 1), 300
_ENTRANCES = "fine", "middle", "coarse"
_EXITS = "votes", "steps", "mask", "local", "answer"


class Descent:
    def __init__(self, scheme: Scheme, examples: Mapping[str, Floats], seed: int) -> None:
        torch.manual_seed(seed)
        self._examples = {name: torch.from_numpy(each) for name, each in examples.items()}
        self._modes = torch.from_numpy(scheme.modes[:, POINTS].reshape(len(scheme.modes), -1))
        some = [examples[f"tensor{i}"][:2000].reshape(-1, 128).astype(np.float32) for i in range(3)]
        self._means = [torch.from_numpy(each.mean(axis=0)) for each in some]
        self._spreads = [torch.from_numpy(each.std(axis=0) + 0.02) for each in some]
        self.weights = dense_layers(LAYERS, _EXITS)
        self.weights["places"] = (0.1 * torch.randn(36, 64)).requires_grad_()

    @property
    def count(self) -> int:
        return len(self._examples["present"])

    def replace_examples(self, read: Callable[[], Mapping[str, Floats]]) -> None:
        """They take gigabytes, so the old ones go before the new are read."""
        self._examples.clear()
        self._examples = {name: torch.from_numpy(each) for name, each in read().items()}

    def run(self, chosen: Indices, steps: int, rate: float, checkpoint: Path) -> Iterator[float]:
        """Take steps on some of the examples, from the checkpoint if any, and yield each loss."""
        taken = 0
        if checkpoint.exists():
            stored = load_arrays(checkpoint, *_CHECKPOINT)
            taken = int(stored.pop("taken"))
            self.weights = {k: torch.from_numpy(a).requires_grad_() for k, a in stored.items()}
        hidden = [self.weights[name] for name in LAYERS if name not in _EXITS]
        optimizer = Muon(hidden, self.weights.values(), steps, rate, taken)
        for step in range(taken + 1, steps + 1):
            rows = torch.from_numpy(chosen)[torch.randint(len(chosen), (_BATCH,))]
            truth = {name: each[rows].float() for name, each in self._examples.items()}
            answer = forward(torch, self._folded(), [truth[f"tensor{i}"] for i in range(3)])
            loss = torch.stack(list(self._losses(answer, truth).values())).sum()
            optimizer.step(loss)
            if step % _CHECKPOINT_STEPS == 0 or step == steps:
                arrays = {name: each.detach().numpy() for name, each in self.weights.items()}
                save_arrays(checkpoint, *_CHECKPOINT, arrays | {"taken": step})
            yield loss.item()

    def arrays(self) -> dict[str, Floats]:
        return {name: each.detach().numpy().copy() for name, each in self._folded().items()}

    def _folded(self) -> dict[str, torch.Tensor]:
        """The weights, with the standardizing of each input channel folded in."""
        weights = dict(self.weights)
        for name, mean, spread in zip(_ENTRANCES, self._means, self._spreads, strict=True):
            weights[name] = weights[name] / spread[:, None]
            weights[f"{name}_bias"] = weights[f"{name}_bias"] - mean @ weights[name]
        return weights

    def _losses(self, answer: Answer, truth: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        present = truth["present"]

        def on_faces(loss: torch.Tensor) -> torch.Tensor:
            return (loss * present).sum() / present.sum()

        def laplace(miss: torch.Tensor, log_error: torch.Tensor) -> torch.Tensor:
            return torch.addcmul(log_error, miss.norm(dim=-1), torch.exp(-log_error))

        shape_miss = answer.shape - truth["shape"]
        return {
            "presence": 2 * cross_entropy(answer.presence_logit, present),
            "turn": on_faces(laplace(answer.axes - truth["axes"], answer.log_turn_error)),
            "points": 2
            * on_faces(laplace(answer.points - truth["points"], answer.log_point_error).mean(1)),
            "shape": on_faces(
                10 * (shape_miss @ self._modes).square().mean(1) + 0.5 * shape_miss.square().mean(1)
            ),
            "covered": 3
            * on_faces(
                cross_entropy(answer.covered_logit, truth["covered"], reduction="none").mean((1, 2))
            ),
        }
