"""The optimizer and schedule that the small networks are trained with."""

from collections.abc import Iterable, Mapping, Sequence

import torch

_HIDDEN_RATE, _OTHER_RATE, _DECAY = 0.02, 0.003, 0.03
_MOMENTUM = 0.92


def dense_layers(
    shapes: Mapping[str, tuple[int, int]], exits: Sequence[str]
) -> dict[str, torch.Tensor]:
    """Weights and biases to start from. A network's exits start small."""
    weights = {}
    for name, (inputs, outputs) in shapes.items():
        gain = 0.1 if name in exits else 1
        weights[name] = (gain * torch.randn(inputs, outputs) / inputs**0.5).requires_grad_()
        weights[f"{name}_bias"] = torch.zeros(outputs, requires_grad=True)
    return weights


class Muon:
    """Orthogonalized momentum on hidden layers (Jordan et al. 2024), and Adam on the rest.

    PyTorch's own Muon works in bfloat16, which most processors only emulate.
    """

    def __init__(
        self,
        hidden: Sequence[torch.Tensor],
        everything: Iterable[torch.Tensor],
        steps: int,
        rate: float = 1,
        taken: int = 0,
    ) -> None:
        self._momenta = {each: torch.zeros_like(each) for each in hidden}
        self._everything = list(everything)
        self._adam = torch.optim.Adam([p for p in self._everything if p not in self._momenta])
        self._steps, self._taken, self._rate = steps, taken, rate

    def step(self, loss: torch.Tensor) -> None:
        self._taken += 1
        share = self._rate * min(self._taken / 40, 1, 1.4 * (1.01 - self._taken / self._steps))
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._everything, 10)
        self._adam.param_groups[0]["lr"] = share * _OTHER_RATE
        self._adam.step()
        with torch.no_grad():
            for weight, momentum in self._momenta.items():
                assert weight.grad is not None
                momentum.mul_(_MOMENTUM).add_(weight.grad)
                update = _orthogonalized(weight.grad + _MOMENTUM * momentum)
                weight.mul_(1 - share * _HIDDEN_RATE * _DECAY).sub_(
                    update, alpha=share * _HIDDEN_RATE
                )
        for each in self._everything:
            each.grad = None


def _orthogonalized(matrix: torch.Tensor) -> torch.Tensor:
    """By Newton–Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    matrix = matrix / (torch.linalg.norm(matrix) + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
