"""Nonlinear heat flow in FEniCSx 0.5, du/dt = div((1 + u^2) grad u), by backward Euler and Newton's method.

    export PETSC_OPTIONS="-dll_append PREFIX/lib/libkrylovd_petsc.so -ksp_type krylovd -pc_type gamg -ksp_rtol 1e-10"
    mpirun -np 2 python3 heat_fenicsx.py

Without those options it solves with MUMPS.
"""

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import NonlinearProblem
from dolfinx.nls.petsc import NewtonSolver
from mpi4py import MPI

STEP, STEPS = 0.01, 5

comm = MPI.COMM_WORLD
space = fem.FunctionSpace(mesh.create_unit_square(comm, 48, 48), ("Lagrange", 1))
u, previous, v = fem.Function(space), fem.Function(space), ufl.TestFunction(space)
u.interpolate(lambda x: 2 * np.sin(np.pi * x[0]) * np.sin(np.pi * x[1]))
cold_wall = fem.dirichletbc(0.0, fem.locate_dofs_geometrical(space, lambda x: np.isclose(x[0], 0)), space)
residual = ((u - previous) / STEP * v + (1 + u**2) * ufl.inner(ufl.grad(u), ufl.grad(v))) * ufl.dx
newton = NewtonSolver(comm, NonlinearProblem(residual, u, [cold_wall]))

# NewtonSolver overwrites the options under its own prefix, so read those without one.
newton.krylov_solver.setOptionsPrefix("")
newton.krylov_solver.setFromOptions()

for step in range(1, STEPS + 1):
    previous.x.array[:] = u.x.array
    iterations, _ = newton.solve(u)
    u.x.scatter_forward()
    norm, (_, largest) = u.vector.norm(), u.vector.max()
    if comm.rank == 0:
        print(f"t = {step * STEP:.2f}: {iterations} Newton iterations, |u| = {norm:.12e}, max u = {largest:.12e}")
