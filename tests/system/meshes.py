"""Meshes of tensor-product elements, and their operators from dense Kronecker products."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
import scipy.sparse

import krylovd


def kronecker(matrices):
    """The first direction runs fastest."""
    return functools.reduce(np.kron, reversed(matrices))


def dense_basis(basis):
    """Interpolation, the gradient's matrix for each direction, and the weights."""
    directions = range(basis.dimension)
    slopes = [kronecker([basis.gradient if a == b else basis.interpolation for b in directions]) for a in directions]
    return (
        kronecker([basis.interpolation] * basis.dimension),
        np.array(slopes),
        kronecker([basis.weights] * basis.dimension),
    )


@dataclass
class Mesh:
    basis: krylovd.Basis
    connectivity: np.ndarray
    coordinates: np.ndarray
    boundary: np.ndarray

    @property
    def points(self):
        return len(self.connectivity), self.basis.element_points

    def upload(self, client, device, **keywords):
        return client.operator(self.basis, self.connectivity, self.coordinates, ranks="all", device=device, **keywords)

    def shuffled(self, rng):
        """With its nodes and its elements in a random order."""
        new_number = rng.permutation(len(self.coordinates))
        connectivity = rng.permutation(new_number[self.connectivity])
        return Mesh(self.basis, connectivity, self.coordinates[np.argsort(new_number)], new_number[self.boundary])

    def at_points(self, mass, diffusion):
        """For each element: its nodes, the inverse Jacobians, and both coefficients times the points' volumes."""
        _, slopes, weights = dense_basis(self.basis)
        coefficients = (np.broadcast_to(each, self.points) for each in (mass, diffusion))
        for nodes, alpha, beta in zip(self.connectivity, *coefficients, strict=True):
            jacobian = (slopes @ self.coordinates[nodes]).transpose(1, 2, 0)
            volume = weights * np.linalg.det(jacobian)
            yield nodes, np.linalg.inv(jacobian), alpha * volume, beta * volume

    def low_order(self, mass, diffusion):
        basis, directions = self.basis, range(self.basis.dimension)
        identity = np.eye(basis.gradient.shape[1])
        differences = np.diff(identity, axis=0)
        slopes_of_differences = basis.gradient @ np.linalg.pinv(differences)
        matrix = np.zeros((len(self.coordinates),) * 2)
        for nodes, inverse, alpha, beta in self.at_points(mass, diffusion):
            block = np.diag(alpha @ kronecker([basis.interpolation] * basis.dimension) ** 2)
            for a in directions:
                edges = kronecker([differences if a == b else identity for b in directions])
                slopes = kronecker([slopes_of_differences if a == b else basis.interpolation for b in directions])
                block += edges.T * (beta * (inverse[:, a] ** 2).sum(axis=1) @ slopes**2) @ edges
            matrix[np.ix_(nodes, nodes)] += block
        return matrix

    def assemble(self, mass=0, diffusion=0, dirichlet=()):
        values, slopes, _ = dense_basis(self.basis)
        blocks = []
        for _, inverse, alpha, beta in self.at_points(mass, diffusion):
            gradients = np.einsum("qac,aqn->cqn", inverse, slopes)
            blocks.append(values.T * alpha @ values + sum(g.T * beta @ g for g in gradients))
        rows, columns = np.broadcast_arrays(self.connectivity[:, :, None], self.connectivity[:, None, :])
        matrix = scipy.sparse.csr_matrix((np.ravel(blocks), (rows.ravel(), columns.ravel())))
        fixed = np.isin(np.arange(len(self.coordinates)), dirichlet).astype(float)
        return scipy.sparse.diags(1 - fixed) @ matrix + scipy.sparse.diags(fixed)


def curved_box(basis, elements, positions=None):
    """`elements` has a count for each direction, and `positions` are those of the basis's nodes."""
    positions = basis.node_positions if positions is None else positions
    order = len(positions) - 1
    lines = [np.append(np.add.outer(np.arange(n), (1 + positions[:-1]) / 2), n) / n for n in elements]
    grid = np.meshgrid(*reversed(lines), indexing="ij")
    straight = np.column_stack([axis.ravel() for axis in reversed(grid)])
    numbers = np.arange(len(straight)).reshape(grid[0].shape)
    connectivity = [
        numbers[tuple(slice(order * e, order * (e + 1) + 1) for e in element)].ravel()
        for element in itertools.product(*map(range, reversed(elements)))
    ]
    boundary = np.setdiff1d(numbers, numbers[(slice(1, -1),) * len(elements)])
    return Mesh(basis, np.array(connectivity), straight + 0.1 * np.sin(3 * np.roll(straight, 1, axis=1)), boundary)
