"""An ordinary petsc4py program. It solves the system of SYSTEM.npz once for each CASE, and views the KSP.

petsc4py_cases.py SYSTEM.npz CASE,CASE... [PETSc's options]
"""

import sys

import numpy as np
import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc  # noqa: E402

system = np.load(sys.argv[1])
comm = PETSc.COMM_WORLD
dimension = system["points"].shape[1]


def share(count):
    return np.array_split(np.arange(count), comm.size)[comm.rank]


nodes = share(len(system["points"]))
points = system["points"][nodes]
velocities = (dimension * nodes[:, None] + np.arange(dimension)).ravel()
pressures = share(len(system["B"]))


def matrix(dense, rows, columns, block_size=1):
    row, column = np.nonzero(dense[rows])
    starts = np.searchsorted(row, np.arange(len(rows) + 1))
    csr = starts.astype(PETSc.IntType), column.astype(PETSc.IntType), dense[rows][row, column]
    sizes = (len(rows), dense.shape[0]), (len(columns), dense.shape[1])
    a = PETSc.Mat().create()
    a.setSizes(sizes, block_size)
    a.setType("aij")
    a.setPreallocationCSR(csr)
    return a


def elastic():
    return matrix(system["A"], velocities, velocities, dimension)


def rigid_modes():
    return PETSc.NullSpace().createRigidBody(PETSc.Vec().createWithArray(points.ravel(), bsize=dimension))


def nest():
    b = system["B"]
    blocks = [[elastic(), matrix(b.T, velocities, pressures)], [matrix(b, pressures, velocities), None]]
    return PETSc.Mat().createNest(blocks)


def solver(a, pc_type=None, pc_matrix=None):
    ksp = PETSc.KSP().create()
    ksp.setOperators(a, pc_matrix)
    if pc_type:
        ksp.pc.setType(pc_type)
    return ksp


def from_options(ksp):
    ksp.setFromOptions()
    return ksp


def gamg():
    return from_options(solver(elastic(), "gamg"))


def near_null_space():
    a = elastic()
    a.setNearNullSpace(rigid_modes())
    return from_options(solver(a, "gamg"))


def coordinates_first():
    ksp = solver(elastic(), "gamg")
    ksp.pc.setCoordinates(points)
    return from_options(ksp)


def coordinates_last():
    ksp = from_options(solver(elastic(), "hypre"))
    ksp.pc.setCoordinates(points)
    return ksp


def wrong_coordinates():
    ksp = from_options(solver(elastic()))
    ksp.pc.setCoordinates(points[1:])
    return ksp


def components():
    return from_options(solver(elastic(), "fieldsplit"))


def plain_nest():
    a = nest()
    a.getNestSubMatrix(0, 0).setNearNullSpace(rigid_modes())
    return from_options(solver(a))


def nest_in_nest():
    b = matrix(system["B"], pressures, velocities)
    blocks = [[PETSc.Mat().createNest([[elastic()]]), PETSc.Mat().createTranspose(b)], [b, None]]
    return from_options(solver(PETSc.Mat().createNest(blocks)))


def shell_in_nest():
    return from_options(solver(PETSc.Mat().createNest([[PETSc.Mat().createNormal(elastic())]])))


def index_sets():
    blocks = nest()
    ksp = solver(blocks.convert("aij", PETSc.Mat()), "fieldsplit")
    ksp.pc.setFieldSplitIS(*zip("up", blocks.getNestISs()[0], strict=True))
    ksp.pc.setFieldSplitType(PETSc.PC.CompositeType.SCHUR)
    from_options(ksp).setUp()
    ksp.pc.getFieldSplitSubKSP()[0].getOperators()[1].setNearNullSpace(rigid_modes())
    return ksp


def given_schur():
    mass = matrix(np.eye(len(system["B"])), pressures, pressures)
    ksp = solver(nest(), "fieldsplit", PETSc.Mat().createNest([[elastic(), None], [None, mass]]))
    ksp.pc.setFieldSplitType(PETSc.PC.CompositeType.SCHUR)
    return from_options(ksp)


for case in sys.argv[2].split(","):
    ksp = globals()[case]()
    a = ksp.getOperators()[0]
    x, b = a.createVecs()
    exact = x.duplicate()
    exact.setRandom()
    PETSc.Sys.Print(f"case {case}")
    for scale in 1, 2:
        (a.getNestSubMatrix(0, 0) if a.type == "nest" else a).scale(scale)
        a.mult(exact, b)
        ksp.solve(b, x)
    PETSc.Sys.Print(f"result {ksp.getConvergedReason()} {ksp.its} {(x - exact).norm() / exact.norm()}")
    ksp.destroy()
