"""NumPy programs in ordinary style, each with a maker of arguments."""

import numpy as np
from scipy.special import ndtr


def heat(u, alpha, steps):
    u = u.copy()
    for _ in range(steps):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += alpha * laplacian
        u[0] = u[1]
        u[:, -1] = 0
    return u


def k_means(points, centres):
    for _ in range(3):
        distances = np.linalg.norm(points[:, None, :] - centres[None, :, :], axis=2)
        labels = distances.argmin(axis=1)
        centres = np.stack([points[labels == k].mean(axis=0) for k in range(len(centres))])
    return {"centres": centres, "labels": labels, "sizes": np.bincount(labels, minlength=3)}


def black_scholes(spot, strike, years, rate, volatility):
    root = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / root
    discounted = strike * np.exp(-rate * years)
    call = spot * ndtr(d1) - discounted * ndtr(d1 - root)
    return call, call - spot + discounted


def n_body(positions, velocities, masses, dt):
    apart = positions[np.newaxis] - positions[:, np.newaxis]
    squared = (apart**2).sum(axis=-1)
    squared[np.arange(len(masses)), np.arange(len(masses))] = np.inf
    velocities += dt * np.einsum("ijk,ij,j->ik", apart, squared**-1.5, masses)
    positions += dt * velocities
    return positions, velocities


def conjugate_gradients(a, b):
    x = np.zeros_like(b)
    r = b - a.dot(x)
    p = r.copy()
    old = r @ r
    for _ in range(6):
        ap = a @ p
        alpha = old / np.dot(p, ap)
        x += alpha * p
        r -= alpha * ap
        new = r @ r
        p = r + (new / old) * p
        old = new
    return x


def attention(q, k, v):
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1]).astype(q.dtype)
    scores = np.where(np.tril(np.ones(scores.shape[1:], bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return np.einsum("hqk,hkd->qhd", weights, v).reshape(q.shape[1], -1)


def _clusters(rng):
    points = rng.normal(size=(60, 2)) + 5 * rng.permutation(60)[:, None] % 3
    return points, points[:3].copy()


def _system(rng):
    m = rng.normal(size=(12, 12))
    return m @ m.T + 12 * np.eye(12), rng.normal(size=12)


PROGRAMS = {
    heat: lambda rng: (rng.random((9, 8), "float32"), rng.uniform(0.1, 0.2), 3),
    k_means: _clusters,
    black_scholes: lambda rng: (*rng.uniform(1, 2, (3, 50)), rng.uniform(0, 0.05), 0.3),
    n_body: lambda rng: (*rng.normal(size=(2, 7, 3)), rng.random(7), 0.01),
    conjugate_gradients: _system,
    attention: lambda rng: tuple(rng.standard_normal((3, 2, 5, 4), "float32")),
}


def leaves(result):
    if isinstance(result, dict):
        return list(result.values())
    return list(result) if isinstance(result, tuple) else [result]
