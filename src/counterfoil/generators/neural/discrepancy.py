"""How far generated rows lie from real ones while a network trains."""

import numpy as np
import torch
from torch import Tensor

from counterfoil.arrays import Array

WIDTHS = (1.0, 0.25)  # times the median squared distance between real rows; the narrow kernel sees finer faults


class Discrepancy:
    """The unbiased estimate of squared maximum mean discrepancy, with Gaussian kernels."""

    def __init__(self, real: Array) -> None:
        self.real = torch.from_numpy(real)
        distances = torch.cdist(self.real, self.real).square()
        self.width = float(distances[distances > 1e-3].median().nan_to_num(1.0))
        self.within_real = self._within(self.real)

    def __call__(self, made: Array) -> float:
        if not np.isfinite(made).all():
            return np.nan
        rows = torch.from_numpy(made)
        return self.within_real + self._within(rows) - 2 * self._mean_kernel(rows, self.real)

    def _within(self, rows: Tensor) -> float:
        return (self._mean_kernel(rows, rows) * len(rows) - 1) / (len(rows) - 1)

    def _mean_kernel(self, first: Tensor, second: Tensor) -> float:
        distances = torch.cdist(first, second).square_().div_(-self.width)
        return float(np.mean([float((distances / width).exp_().mean()) for width in WIDTHS]))
