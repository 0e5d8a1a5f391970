"""python3 solve.py"""

import scipy.sparse

import krylovd

matrix = scipy.sparse.csr_matrix([[4.0, -1, 0], [-2, 4, -1], [0, -2, 4]])
result = krylovd.solve(matrix, [2, 3, 8], rtol=1e-10)
print("x =", *(f"{value:.6f}" for value in result.x))
