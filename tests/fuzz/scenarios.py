"""Short conversations that use every kind of request. Each becomes one first input of the fuzzer."""

import functools

import numpy as np
import scipy.sparse as sp
from harness import PATIENCE
from systems import B, T
from wire import COO, Wire

import krylovd


def sparse(client):
    matrix = client.matrix(T, block_sizes=[1, 2], row_ranges=[0, 3], pc="vpbjacobi")
    matrix.update(2 * T.data)
    matrix.solve(np.column_stack([B, B]), guess=np.ones((3, 2)), method="gmres", transpose=True, history=True)
    matrix.dump()


def complex_and_single(client):
    client.matrix(T.astype(np.complex64)).solve(B.astype(np.complex64), preconditioner_source=client.matrix(1j * T))


def blocks_and_wells(client):
    matrix = client.matrix(sp.kron(T, np.eye(2) + 0.1, format="bsr"), pc="cpr")
    matrix.set_wells([krylovd.Well([0, 2], np.ones((1, 4)), np.ones((1, 4)), [[50.0]])])
    matrix.solve(np.ones(6))
    matrix.set_cpr_weights(np.ones(6))
    matrix.solve(np.ones(6))


def null_space(client):
    matrix = client.matrix(sp.csr_matrix([[1.0, -1], [-1, 1]]), method="cg", pc="amg")
    matrix.set_null_space(np.ones((2, 1)))
    matrix.solve([1.0, -1])


def near_null_space(client):
    matrix = client.matrix(T, coordinates=np.ones((1, 2)), pc="amg")
    matrix.set_coordinates(np.eye(3))
    client.matrix(T, near_null_space=np.ones(3), fields=[0, 1, 0]).solve(B)


def group(client):
    member = krylovd.Member(group="g", number=0, count=1, first_row=0, rows=3, total_rows=3)
    client.matrix(T, member=member).solve(B, pc="bilu0")
    client.status()


def dense(client):
    matrix = client.dense(T.toarray())
    matrix.update(2 * T.toarray())
    matrix.factor(), matrix.solve(B), matrix.lstsq(B), matrix.multiply(B), matrix.download()


def products(client):
    resident = client.dense(np.ones((3, 2)))
    client.rectangular(T[:2]).multiply(resident, beta=1, out=client.dense_zeros((2, 2)))


def operator(client):
    basis = krylovd.lagrange_basis(1, nodes=2, points=3)
    resident = client.operator(basis, [[0, 1], [1, 2]], [[0.0], [1.0], [3.0]], dirichlet=[0], mass=1)
    resident.set_coefficients(diffusion=np.ones((2, 3)))
    resident.solve(resident.apply(B))


def bases(client):
    basis = krylovd.lagrange_basis(2, nodes=2, points=2)
    client.interpolate(basis, np.ones((1, 1, 4))), client.gradient(basis, np.ones((1, 1, 4)))


def kept(client):
    job = client.keep("t", T).detach_solve(B)
    job.wait(), client.jobs(), client.matrices(), job.result(), job.cancel(), job.remove()
    client.open("t").solve(B)
    client.remove("t")


def streams(wire):
    matrix = wire.create().done.matrix
    wire.put_share(wire.begin_update(matrix), 0, COO.data)
    wire.ask(commit={})
    transfer = wire.solve(matrix, x={"place": "STREAM"}).done.transfer
    wire.ask(get={"ticket": transfer.ticket, "role": "SOLUTION", "bytes": 24})
    wire.begin_update(matrix)
    wire.ask(cancel={"failure": {"status": "TIMEOUT", "message": "late"}})


def conversations(schema):
    """Functions of a daemon's address."""

    def through_the_library(scenario, address):
        with krylovd.Client(address, connect_timeout=PATIENCE) as client:
            scenario(client)

    def on_the_wire(address):
        wire = Wire(schema, address)
        with wire.socket:
            wire.greet()
            streams(wire)

    plain = [sparse, complex_and_single, blocks_and_wells, null_space, group, dense, products, operator, bases, kept]
    plain.append(near_null_space)
    return [*(functools.partial(through_the_library, scenario) for scenario in plain), on_the_wire]
