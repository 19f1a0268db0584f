"""Easing the stiff directions of the style cost, by the method of multipliers.

In the eigenvectors of the target Gram matrix, the cost's curvature for entry (i, j) grows with
the eigenvalues l[i] + l[j]. The largest are hundreds of times the usual, and they keep every step
short. So the gradient sees only a share of the error there. A multiplier, which slowly sums up
the error, makes up for the rest, so that the steps come to rest where the true cost is least.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

_STIFF = 5
"""A sum of eigenvalues of this many times the mean one has half of its error seen at once."""
_MULTIPLIER_RATE = 0.15


class Easing(NamedTuple):
    """For one layer. The matrices are `[channels, channels]`."""

    eigenvectors: Array
    shares: Array

    @classmethod
    def of(cls, target: Array) -> "Easing":
        values, vectors = np.linalg.eigh(np.asarray(target))
        values = np.maximum(values, 1e-20)
        stiffness = (values[:, None] + values) / (_STIFF * values.mean())
        return cls(jax.device_put(vectors), jax.device_put(1 / (1 + stiffness)))

    def target(self, gram: Array, target: Array, multiplier: Array) -> tuple[Array, Array]:
        """The target to take this step's gradient toward, and the next multiplier."""
        basis = self.eigenvectors
        push = self.shares * (basis.T @ (gram - target) @ basis - multiplier)
        return gram - basis @ (multiplier + push) @ basis.T, multiplier + _MULTIPLIER_RATE * push
