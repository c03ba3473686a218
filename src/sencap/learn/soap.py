"""The SOAP optimiser (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariances.

Its bases change rarely, so on a CPU it costs less than optimisers that orthogonalise every update.
"""

from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor

MOMENTUM, VARIANCE_DECAY, COVARIANCE_DECAY = 0.93, 0.99, 0.96
COVARIANCE_EVERY, BASIS_EVERY = 3, 48
LARGEST_SIDE = 400  # longer sides of a matrix are not rotated, unless they are its inputs


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether its matrix products are much faster in bfloat16."""
    return torch.cpu._is_avx512_bf16_supported() if device.type == "cpu" else torch.cuda.is_bf16_supported()


@dataclass
class Soap:
    """The optimiser's state for one parameter, so that parameters can be updated in parallel."""

    first: Tensor
    second: Tensor
    covariances: dict[int, Tensor] = field(default_factory=dict)
    bases: dict[int, Tensor] = field(default_factory=dict)
    steps: int = 0

    @classmethod
    def start(cls, parameter: Tensor) -> "Soap":
        state = cls(torch.zeros_like(parameter), torch.zeros_like(parameter))
        if parameter.dim() > 1:
            for side in (-2, -1):
                if (size := parameter.shape[side]) <= LARGEST_SIDE or side == -1:
                    state.covariances[side] = parameter.new_zeros(*parameter.shape[:-2], size, size)
                    state.bases[side] = state.covariances[side] + torch.eye(size, device=parameter.device)
        return state

    @torch.no_grad()
    def step(self, parameter: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        self.steps += 1
        if self.steps % COVARIANCE_EVERY == 1 or self.steps < 10:
            for side, covariance in self.covariances.items():
                covariance.lerp_(gradient.mT @ gradient if side == -1 else gradient @ gradient.mT, 1 - COVARIANCE_DECAY)
        if self.steps % BASIS_EVERY == 0 or self.steps in (1, 4, 10, 24):
            self._turn_bases()
        gradient = self._rotate(gradient)
        self.first.lerp_(gradient, 1 - MOMENTUM)
        self.second.mul_(VARIANCE_DECAY).addcmul_(gradient, gradient, value=1 - VARIANCE_DECAY)
        update = self._rotate(self.first / self.second.sqrt().add_(1e-10), back=True)
        if self.bases:
            parameter.mul_(1 - rate * decay)
        parameter.sub_(update, alpha=rate * (1 - VARIANCE_DECAY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps))

    def _rotate(self, x: Tensor, back: bool = False) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=has_bfloat16(x.device)):
            for side, basis in self.bases.items():
                basis = basis.mT if back else basis
                x = x @ basis if side == -1 else basis.mT @ x
        return x.float()

    def _turn_bases(self) -> None:
        """One step of orthogonal iteration, carrying Adam's averages over to the new bases."""
        for side, covariance in self.covariances.items():
            old = self.bases[side]
            scale = covariance.abs().amax((-1, -2), keepdim=True) + 1e-30
            image = covariance @ old / scale + 1e-6 * old
            order = (old * image).sum(-2, keepdim=True).argsort(-1, descending=True)
            self.bases[side] = torch.linalg.qr(image.take_along_dim(order, -1))[0].contiguous()
            change = old.mT @ self.bases[side]
            if side == -1:
                self.first, self.second = self.first @ change, self.second @ change.square()
            else:
                self.first, self.second = change.mT @ self.first, change.square().mT @ self.second
