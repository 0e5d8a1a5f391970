"""Tensor-product bases and matrix-free operators, against dense Kronecker products."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from harness import ROOT, build, run
from meshes import curved_box, dense_basis
from numpy.polynomial import chebyshev, legendre

import krylovd
from krylovd import lagrange_basis


def assert_close(got, right, tolerance=1e-12):
    assert got.shape == right.shape
    assert abs(got - right).max() <= tolerance * abs(right).max()


def random_basis(rng, dimension, nodes, points):
    return krylovd.Basis(dimension, *rng.normal(size=(2, points, nodes)), rng.normal(size=points))


@pytest.mark.parametrize("quadrature", ["gauss", "gauss-lobatto"])
def test_lagrange_tables(quadrature):
    for nodes, points in [(1, 2), (2, 2), (3, 2), (5, 7), (16, 16), (16, 9), (32, 31), (31, 32)]:
        basis = lagrange_basis(1, nodes, points, quadrature)
        if nodes > 2:
            inner = legendre.Legendre.basis(nodes - 1).deriv().roots()
            assert_close(basis.node_positions, np.concatenate([[-1], inner, [1]]), 1e-13)
        exact_degree = 2 * points - (1 if quadrature == "gauss" else 3)
        integrals = basis.weights @ legendre.legvander(basis.point_positions, exact_degree)
        assert_close(integrals, 2 * np.eye(exact_degree + 1)[0], 1e-14)
        assert (basis.point_positions[-1] == 1) == (quadrature == "gauss-lobatto")
        polynomial = legendre.Legendre(np.ones(nodes))
        at_nodes = polynomial(basis.node_positions)
        assert_close(basis.interpolation @ at_nodes, polynomial(basis.point_positions), 1e-13)
        assert_close(basis.gradient @ at_nodes, polynomial.deriv()(basis.point_positions), 1e-13)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_basis_actions_and_their_adjoints(client, device, dimension):
    rng = np.random.default_rng(dimension)
    where = {"ranks": "all", "device": device}
    largest = [(16, 3), (4, 16)] if dimension == 3 else [(16, 16), (32, 17)]
    for nodes, points in [(1, 1), (2, 3), (5, 3), (6, 6), *largest]:
        basis = random_basis(rng, dimension, nodes, points)
        values, slopes, weights = dense_basis(basis)
        assert_close(client.quadrature_weights(basis, **where), weights)
        for action, matrix in (client.interpolate, values), (client.gradient, slopes):
            u, v = rng.normal(size=(7, 3, nodes**dimension)), rng.normal(size=(7, 3, *matrix.shape[:-1]))
            forward, back = action(basis, u, **where), action(basis, v, transpose=True, **where)
            assert_close(forward, np.tensordot(u, matrix, (-1, -1)))
            assert_close(back, np.tensordot(v, matrix, matrix.ndim - 1))
            assert abs(np.vdot(forward, v) - np.vdot(u, back)) <= 1e-12 * np.linalg.norm(forward) * np.linalg.norm(v)
    assert client.interpolate(basis, np.empty((0, basis.element_nodes)), **where).shape == (0, basis.element_points)
    assert client.status().matrices == 0


@pytest.mark.ranks(2)
def test_a_batch_in_several_pieces(client, device):
    basis = lagrange_basis(3, 16, 16)
    u = np.random.default_rng(0).normal(size=(530, 16, 16, 16))
    right = np.einsum("ekji,ck,bj,ai->ecba", u[::23], *[basis.interpolation] * 2, basis.gradient, optimize=True)
    got = client.gradient(basis, u.reshape(530, -1), ranks="all", device=device)
    assert_close(got[::23, 0], right.reshape(len(right), -1))


# The dimension is the number of counts of elements.
OPERATORS = [
    ((9,), 16, 18, "gauss"),
    ((1,), 2, 1, "gauss"),
    ((12, 11), 3, 3, "gauss-lobatto"),
    ((2, 3), 16, 16, "gauss"),
    ((3, 2), 6, 4, "gauss"),
    ((5, 4, 4), 2, 3, "gauss"),
    ((2, 3, 2), 5, 6, "gauss"),
    ((2, 1, 2), 4, 3, "gauss-lobatto"),
    ((1, 1, 2), 8, 8, "gauss-lobatto"),
]


@pytest.mark.parametrize(("elements", "nodes", "points", "quadrature"), OPERATORS)
def test_operator_and_new_coefficients(client, device, elements, nodes, points, quadrature):
    rng = np.random.default_rng(nodes)
    mesh = curved_box(lagrange_basis(len(elements), nodes, points, quadrature), elements).shuffled(rng)
    dirichlet = rng.choice(mesh.boundary, len(mesh.boundary) // 2)
    x = rng.normal(size=(len(mesh.coordinates), 2))
    alpha, beta = rng.uniform(0.5, 2, (2, *mesh.points))
    with mesh.upload(client, device, mass=2.5, dirichlet=dirichlet) as operator:
        assert_close(operator.apply(x), mesh.assemble(2.5, 0, dirichlet) @ x)
        for terms in {"mass": alpha, "diffusion": beta}, {"diffusion": -3}:
            operator.set_coefficients(**terms)
            assert_close(operator.apply(x), mesh.assemble(dirichlet=dirichlet, **terms) @ x)


def test_products_have_the_same_bits_on_any_ranks(client, device):
    rng = np.random.default_rng(1)
    positions = np.array([-1, -0.5, 0.2, 1])
    inverse = np.linalg.inv(np.vander(positions, increasing=True))
    points, weights = legendre.leggauss(5)
    powers = np.vander(points, 4, increasing=True)
    basis = krylovd.Basis(3, powers @ inverse, (np.roll(powers, 1, axis=1) * np.arange(4)) @ inverse, weights)
    mesh = curved_box(basis, (5, 4, 4), positions)
    x, of_elements = rng.normal(size=len(mesh.coordinates)), rng.uniform(1, 2, 80)
    terms = {"mass": 1, "diffusion": of_elements, "device": device}
    narrow = (mesh.connectivity + 1).astype(np.int32)
    alone = client.operator(basis, narrow, mesh.coordinates, index_base=1, ranks=1, wait=False, **terms).apply(x)
    assert_close(alone, mesh.assemble(1, of_elements[:, None]) @ x)
    for partition in "graph", "rows":
        spread = client.operator(basis, mesh.connectivity, mesh.coordinates, ranks="all", partition=partition, **terms)
        assert np.array_equal(spread.apply(x), alone)


def first_direction(resident, b, **options):
    """After one step, x is a multiple of what the preconditioner makes of b."""
    x = resident.solve(b, method="gmres", max_iter=1, check=False, **options).x
    return x / np.linalg.norm(x) * np.sign(x @ b)


@pytest.mark.parametrize("elements", [(7,), (4, 3), (2, 2, 3)])
def test_jacobi_has_the_assembled_diagonal(client, device, elements):
    rng = np.random.default_rng(2)
    mesh = curved_box(lagrange_basis(len(elements), 4, 5), elements).shuffled(rng)
    b = rng.normal(size=len(mesh.coordinates))
    with mesh.upload(client, device, diffusion=1) as operator:
        for terms in {"mass": 30, "diffusion": rng.uniform(1, 9, mesh.points)}, {"mass": 1}, {"diffusion": 2}:
            operator.submit_coefficients(**terms).result()
            right = b / mesh.assemble(**terms).diagonal()
            assert_close(first_direction(operator, b, pc="jacobi"), right / np.linalg.norm(right))


@pytest.mark.parametrize("elements", [(5, 4), (3, 2, 3)])
def test_low_order_matrix_is_the_diagonal_in_differences(client, device, elements):
    rng = np.random.default_rng(5)
    mesh = curved_box(lagrange_basis(len(elements), 4, 5), elements).shuffled(rng)
    terms = {"mass": rng.uniform(1, 9, mesh.points), "diffusion": rng.uniform(1, 9, mesh.points)}
    dirichlet = mesh.boundary[::2]
    free = np.setdiff1d(np.arange(len(mesh.coordinates)), dirichlet)
    b, right = np.zeros((2, len(mesh.coordinates)))
    b[free] = rng.normal(size=len(free))
    right[free] = np.linalg.solve(mesh.low_order(**terms)[np.ix_(free, free)], b[free])
    with mesh.upload(client, device, dirichlet=dirichlet, **terms) as operator:
        assert_close(first_direction(operator, b, pc="lu"), right / np.linalg.norm(right))


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("degree", [1, 2, 5])
def test_chebyshev_is_its_polynomial(client, degree):
    """The power method finds this matrix's largest eigenvalue at once, as it stands far above the others."""
    rng = np.random.default_rng(degree)
    noise = rng.normal(size=(30, 30)) / 50
    scales = rng.uniform(1, 9, 30)
    matrix = scales[:, None] * (np.eye(30) + 1 + noise + noise.T) * scales
    eigenvalues, vectors = np.linalg.eig(matrix / matrix.diagonal()[:, None])
    largest = 1.1 * eigenvalues.max()
    residual = chebyshev.Chebyshev.basis(degree, [largest / (2 * degree**2), largest])
    b = rng.normal(size=30)
    gains = (1 - residual(eigenvalues) / residual(0)) / eigenvalues
    right = vectors @ (gains * np.linalg.solve(vectors, b / matrix.diagonal()))
    with client.matrix(scipy.sparse.csr_matrix(matrix)) as resident:
        got = first_direction(resident, b, pc="chebyshev", chebyshev__degree=degree)
    assert_close(got, right / np.linalg.norm(right), 1e-10)


@pytest.mark.ranks(1, 4)
def test_solves_with_every_kind_of_preconditioner(client, device, ranks):
    rng = np.random.default_rng(3)
    mesh = curved_box(lagrange_basis(3, 4, 5), (5, 4, 4))
    # A permeability's size: the values at the Dirichlet nodes must not drown the rest of b.
    beta = 1e-13 * rng.uniform(1, 3, mesh.points)
    matrix, exact = mesh.assemble(0, beta, mesh.boundary), rng.normal(size=len(mesh.coordinates))
    b, iterations = matrix @ exact, {}
    with mesh.upload(client, device, diffusion=beta, dirichlet=mesh.boundary, rtol=1e-10) as operator:
        for pc in "auto", "none", "jacobi", "chebyshev", "bilu0", "dilu":
            result = operator.solve(b, pc=pc)
            assert (result.converged, result.method, result.ranks, result.device) == (True, "cg", ranks, device)
            assert_close(result.x, exact, 1e-7)
            iterations[result.pc] = result.iterations
        assert iterations["amg"] < iterations["bilu0"] < iterations["jacobi"] < iterations["none"]
        assert 2 * iterations["chebyshev"] < iterations["jacobi"]
        for method in "bicgstab", "gmres":
            assert_close(operator.solve(b, method=method, guess=rng.normal(size=len(b))).x, exact, 1e-7)

        free = scipy.sparse.diags(1.0 - np.isin(np.arange(len(b)), mesh.boundary))
        with client.matrix(free @ matrix @ free + (scipy.sparse.eye(len(b)) - free)) as own:
            result = operator.solve(b, pc="bilu0", preconditioner_source=own)
        assert result.iterations < iterations["jacobi"]
        assert_close(result.x, exact, 1e-7)


@pytest.mark.ranks(1, 4)
def test_new_coefficients_need_no_new_analysis(client, device):
    rng = np.random.default_rng(4)
    mesh = curved_box(lagrange_basis(2, 8, 9), (9, 8))
    b = rng.normal(size=len(mesh.coordinates))
    with mesh.upload(client, device, mass=1, diffusion=1, rtol=1e-10) as operator:
        first = operator.solve(b)
        beta = np.repeat(10 ** rng.uniform(-2, 2, (72, 1)), 81, axis=1)
        operator.set_coefficients(mass=1e3, diffusion=beta)
        second = operator.solve(b)
    assert (first.analyses, second.analyses, second.pc, second.pc_reused) == (1, 1, "amg", False)
    assert second.iterations < 2 * first.iterations < 100
    assert_close(second.x, scipy.sparse.linalg.spsolve(mesh.assemble(1e3, beta).tocsc(), b), 1e-7)


@pytest.mark.ranks(2)
def test_neumann_and_indefinite_problems(client, device):
    mesh = curved_box(lagrange_basis(2, 5, 6), (4, 4))
    exact = np.cos(4 * mesh.coordinates).sum(axis=1)
    exact -= exact.mean()
    with mesh.upload(client, device, mass=-30, diffusion=1, rtol=1e-11) as operator:
        assert_close(operator.solve(mesh.assemble(-30, 1) @ exact).x, exact, 1e-7)
        operator.set_coefficients(diffusion=1)
        operator.set_null_space(constants=True)
        for pc in "auto", "chebyshev":
            assert_close(operator.solve(mesh.assemble(0, 1) @ exact, pc=pc).x, exact, 1e-7)


@pytest.mark.ranks(2)
def test_a_kept_operator_serves_later_clients(daemon, device):
    mesh = curved_box(lagrange_basis(2, 3, 4), (4, 3))
    x, beta = np.arange(63.0), np.linspace(1, 2, 12 * 16).reshape(mesh.points)
    b = mesh.assemble(0, beta, mesh.boundary) @ x
    with daemon.connect() as first:
        mesh.upload(first, device, diffusion=beta, dirichlet=mesh.boundary, keep="plate")
        with pytest.raises(krylovd.InputError, match="only a new matrix"):
            first.quadrature_weights(mesh.basis, keep="weights")
    with daemon.connect() as second, second.open("plate") as operator:
        assert_close(operator @ x, b)
        assert operator.info().type == "operator"
        assert_close(operator.detach_solve(b, rtol=1e-11).result().x, x, 1e-9)
        second.remove("plate")


def changed(array, place, value):
    copy = array.copy()
    copy[place] = value
    return copy


@pytest.mark.ranks(1, 3)
def test_a_bad_mesh_is_named(client, device):
    mesh = curved_box(lagrange_basis(2, 3, 4), (4, 3))
    nodes, places = mesh.connectivity, mesh.coordinates
    one_more = np.vstack([places, [5, 5]])
    bad_basis = dataclasses.replace(mesh.basis, gradient=changed(mesh.basis.gradient, (1, 1), np.inf))
    for fields, keywords, message in [
        ({"connectivity": changed(nodes, 7, nodes[7].reshape(3, 3).T.ravel())}, {}, "element 7 is inverted"),
        ({"connectivity": np.vstack([nodes, [5] * 9]) + 1}, {"index_base": 1}, "element 13 is inverted or flat"),
        ({"connectivity": changed(nodes, (9, 4), 63)}, {}, "element 9 has node 63 in place 4, .* from 0 to 62"),
        ({}, {"index_base": 1}, "element 1 has node 0 in place 1, .* from 1 to 63"),
        ({}, {"index_base": 2}, "the index base is 2"),
        ({}, {"dirichlet": [3, 4, -1]}, "Dirichlet nodes have node -1 in place 2"),
        ({"coordinates": changed(places, (40, 1), np.nan)}, {}, "coordinates of node 40 are not finite"),
        ({"coordinates": one_more}, {}, "node 63 belongs to no element"),
        ({"coordinates": places[:, :1]}, {}, r"coordinates must be of shape \(count, 2\)"),
        ({"connectivity": nodes[:0]}, {}, "the number of elements is 0"),
        ({"basis": bad_basis}, {}, "gradient matrix is not finite"),
        ({"basis": lagrange_basis(2, 1, 1), "connectivity": nodes[:, :1]}, {}, "at least P = 2"),
    ]:
        with pytest.raises(krylovd.InputError, match=message):
            dataclasses.replace(mesh, **fields).upload(client, device, diffusion=1, **keywords)
    with dataclasses.replace(mesh, coordinates=one_more).upload(client, device, mass=1, dirichlet=[63]) as operator:
        assert operator.solve(np.arange(64)).x[63] == 63


@pytest.mark.ranks(1, 3)
def test_a_refused_call_changes_nothing(client, device):
    mesh = curved_box(lagrange_basis(2, 3, 4), (4, 3))
    x, ones = np.arange(63.0), np.ones(mesh.points)
    with mesh.upload(client, device, diffusion=1, dirichlet=[0]) as operator:
        for call, message in [
            (lambda: operator.set_coefficients(mass=changed(ones, (10, 5), np.nan)), "point 5 of element 10"),
            (lambda: operator.set_coefficients(diffusion=np.inf), "diffusion coefficient is not finite"),
            (lambda: operator.set_coefficients(mass=ones[1:]), r"or \(12, 16\), not \(11, 16\)"),
            (operator.set_coefficients, "both 0"),
            (lambda: operator.update(x), "kd_operator_update"),
            (lambda: operator.solve(x, transpose=True), "transpose does not apply"),
            (lambda: operator.set_wells([]), "matrix-free operator takes no job"),
            (lambda: client.matrix(scipy.sparse.eye(63)).solve(x, preconditioner_source=operator), "matrix-free"),
            (lambda: lagrange_basis(4, 2, 2), "dimension is 4"),
            (lambda: lagrange_basis(2, 33, 2), "P = 33"),
            (lambda: lagrange_basis(2, 2, 0), "Q = 0"),
            (lambda: lagrange_basis(2, 2, 1, "gauss-lobatto"), "at least Q = 2"),
            (lambda: client.interpolate(random_basis(np.random.default_rng(0), 1, 63, 2), x), "P = 63"),
            (lambda: client.gradient(mesh.basis, x), r"must end in \(9,\)"),
        ]:
            with pytest.raises(krylovd.InputError, match=message):
                call()
        assert_close(operator.apply(x), mesh.assemble(0, 1, [0]) @ x)


@pytest.mark.ranks(2)
def test_fortran_module(daemon, tmp_path):
    run([build("gfortran", ROOT / "tests/system/fortran_operators.f90", tmp_path, "krylovd-fortran"), daemon.address])


@pytest.mark.ranks(1)
@pytest.mark.parametrize(("order", "elements"), [(2, 4), pytest.param(4, 4, marks=pytest.mark.heavy)])
def test_bench_error_falls_at_order_plus_one(daemon, krylovctl, device, order, elements):
    where = ["--server", daemon.address, "--device", device]
    coarse = krylovctl.json("bench", "tensor", "--order", order, "--elements", elements, "--assembled", *where)
    fine = krylovctl.json("bench", "tensor", "--order", order, "--elements", 2 * elements, *where)
    assert np.log2(coarse["l2_error"] / fine["l2_error"]) == pytest.approx(order + 1, abs=0.25)
    assert (fine["unknowns"], fine["ranks"], fine["device"]) == ((2 * elements * order + 1) ** 3, 1, device)
    assert 0 < fine["iterations"] < 50
    speed = fine["throughput"]
    assert speed["unknowns_per_second"] * speed["product_seconds"] == pytest.approx(fine["unknowns"])
    assert coarse["assembled"]["entries"] == (elements * order * (order + 2) + 1) ** 3
