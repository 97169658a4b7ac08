"""A generated model with the structure of a protein design problem."""

import numpy as np

import dyninf

_REACH = 2.4  # positions interact within this distance; there is one to a unit of volume
_CLASH = 50.0  # where the cost of an overlap is capped


def design_like(positions: int = 100, labels: int = 120, seed: int = 0) -> dyninf.Model:
    """Positions packed in a ball, each with `labels` rotamers, and a dense table for each close pair.

    A rotamer is a charged sphere beside its position. Two attract at contact and clash when they overlap, and
    random terms stand for the atoms that a sphere leaves out. Large ones gain most from contacts, so the ball
    is crowded and the model frustrated.
    """
    rng = np.random.default_rng(seed)
    side = np.arange(-(half := int(positions ** (1 / 3)) + 1), half + 1)
    lattice = np.stack(np.meshgrid(side, side, side), axis=-1).reshape(-1, 3)
    sites = lattice + rng.normal(0, 0.15, lattice.shape)
    sites = sites[np.argsort(np.linalg.norm(sites, axis=1))[:positions]]

    radii = rng.uniform(0.25, 0.55, (positions, labels))
    centres = sites[:, None] + rng.normal(0, 0.2, (positions, labels, 3))
    charges = rng.choice([-1.0, 0.0, 0.0, 1.0], (positions, labels))
    model = dyninf.Model(rng.gamma(2.0, 1.5, (positions, labels)) - 4 * radii)

    spacing = np.linalg.norm(sites[:, None] - sites, axis=2)
    pairs = np.argwhere(np.triu(spacing < _REACH, 1))
    tables = np.empty((len(pairs), labels, labels))
    for table, (a, b) in zip(tables, pairs, strict=True):
        distance = np.linalg.norm(centres[a, :, None] - centres[b], axis=2) + 1e-3
        closeness = ((radii[a, :, None] + radii[b]) / distance) ** 3
        packing = np.minimum(0.5 * (closeness**2 - 2 * closeness), _CLASH)
        electric = 0.1 * np.outer(charges[a], charges[b]) / (distance**2 + 0.5)
        table[:] = packing + electric + rng.normal(0, 0.1, table.shape) * np.minimum(closeness, 1)
    model.add_factors(pairs, dyninf.Table(tables))
    return model
