"""python3 poisson.py

Solves -div(grad u) = f on a deformed box without a matrix, where the answer is u = sin(x) sin(y) sin(z).
"""

import numpy as np

import krylovd

ORDER, ELEMENTS = 4, 3  # along each side
SIDE = ORDER * ELEMENTS + 1
basis = krylovd.lagrange_basis(3, nodes=ORDER + 1, points=ORDER + 2)

# Both the nodes and each element's list of them run along x first.
element, within = np.divmod(np.arange(SIDE), ORDER)
line = (element + (1 + np.asarray(basis.node_positions)[within]) / 2) / ELEMENTS
z, y, x = (axis.ravel() for axis in np.meshgrid(line, line, line, indexing="ij"))
coordinates = np.column_stack([x + 0.2 * np.sin(3 * y), y + 0.2 * z * z, z * (1 + 0.3 * x)])
numbers = np.arange(SIDE**3).reshape(SIDE, SIDE, SIDE)
corners = numbers[:-1:ORDER, :-1:ORDER, :-1:ORDER].reshape(-1, 1)
connectivity = corners + numbers[: ORDER + 1, : ORDER + 1, : ORDER + 1].ravel()
boundary = np.setdiff1d(numbers, numbers[1:-1, 1:-1, 1:-1])
exact = np.sin(coordinates).prod(axis=1)

with krylovd.Client() as client:
    # The mass matrix turns f at the nodes into the right-hand side.
    operator = client.operator(basis, connectivity, coordinates, dirichlet=boundary, mass=1)
    b = operator.apply(3 * exact)
    b[boundary] = exact[boundary]
    operator.set_coefficients(diffusion=1)
    result = operator.solve(b, rtol=1e-12)
print(f"largest error: {abs(result.x - exact).max():.1E}")
