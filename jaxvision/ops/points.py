"""Points `[..., 2]` as (x, y), and the affine maps `[..., 2, 3]` that move them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real


@jax.jit
def similarity_transform(
    source: Real[Array, "*#batch points 2"], target: Real[Array, "*#batch points 2"]
) -> Float[Array, "*batch 2 3"]:
    """The turn, uniform scale and shift that bring `source` nearest to `target`, by least squares.

    It maps (x, y, 1) and never mirrors. If the source's points coincide, it only shifts.

    >>> similarity_transform(jnp.array([[0, 0], [1, 0]]), jnp.array([[5, 5], [5, 7]])).tolist()
    [[0.0, -2.0, 5.0], [2.0, 0.0, 5.0]]
    """
    # As complex numbers the map is z -> a z + b, so this is the fit of a straight line.
    z, w = (jax.lax.complex(*jnp.unstack(p.astype(jnp.float32), axis=-1)) for p in (source, target))
    dz, dw = z - z.mean(axis=-1, keepdims=True), w - w.mean(axis=-1, keepdims=True)
    spread = (dz.conj() * dz).sum(axis=-1)
    apart = spread.real > 1e-12
    a = jnp.where(apart, (dz.conj() * dw).sum(axis=-1) / jnp.where(apart, spread, 1), 1)
    b = w.mean(axis=-1) - a * z.mean(axis=-1)
    entries = jnp.stack([a.real, -a.imag, b.real, a.imag, a.real, b.imag], axis=-1)
    return entries.reshape(*a.shape, 2, 3)
