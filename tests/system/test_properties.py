"""Random systems, in every form that a client may send them, under random options. A seed repeats its case."""

import numpy as np
import pytest
import scipy.sparse as sp
from systems import random_block_sizes, random_blocks, random_ranges

import krylovd

RTOL = 1e-9


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


class Upload:
    """A matrix as a careless client holds it: entries shuffled, and some of them split in two."""

    def __init__(self, rng, matrix):
        form = pick(rng, "csr", "bsr", "coo")
        self.shape = matrix.shape
        source = matrix if form == "bsr" else matrix.tocsr().tobsr((1, 1))
        size, count = source.blocksize[0], source.indices.size
        rows = np.repeat(np.arange(source.indptr.size - 1), np.diff(source.indptr))

        origin = rng.permutation(np.r_[np.arange(count), rng.integers(count, size=pick(rng, 0, 1 + count // 4))])
        if form != "coo":
            origin = origin[np.argsort(rows[origin], kind="stable")]
        share = rng.uniform(0.1, 1, origin.size)
        share /= np.bincount(origin, share)[origin]
        self.rows, self.columns = rows[origin], source.indices[origin]
        self.blocks = (share[:, None, None] * source.data[origin]).astype(pick(rng, np.float64, np.float32))
        self.column_major = form == "bsr" and pick(rng, False, True)

        base, index = pick(rng, 0, 1), pick(rng, np.int32, np.int64)
        row_index = self.rows if form == "coo" else np.searchsorted(self.rows, np.arange(source.indptr.size))
        indices = ((row_index + base).astype(index), (self.columns + base).astype(index))
        self.arrays = krylovd.Arrays(form, matrix.shape[0], *indices, self.values(), size, base, self.column_major)

    def values(self):
        return self.blocks.transpose(0, 2, 1) if self.column_major else self.blocks

    def dense(self):
        size = self.blocks.shape[1]
        within = np.indices((size, size))
        rows, columns = (size * at[:, None, None] + within[axis] for axis, at in enumerate((self.rows, self.columns)))
        return sp.coo_matrix((self.blocks.ravel().astype(float), (rows.ravel(), columns.ravel())), self.shape).toarray()


def random_placement(rng, block_rows, size, ranks):
    return pick(
        rng,
        {"partition": "graph"},
        {"partition": "rows"},
        {"row_ranges": random_ranges(rng, block_rows, size, ranks)},
        {"block_sizes": size * np.array(random_block_sizes(rng, block_rows, max(1, 64 // size)))},
    )


def random_options(rng, symmetric, device):
    method = pick(rng, "auto", "bicgstab", "gmres", "fgmres", *["cg"] * (2 * symmetric))
    # Only a symmetric system has its large entries on the diagonal, which the two weakest preconditioners need.
    pc = pick(rng, "auto", "vpbjacobi", "bilu0", "bilu0", "dilu", "eisenstat", "subdomain-ilu", "chow-patel")
    if symmetric:
        pc = pick(
            rng,
            "none",
            "jacobi",
            "vpbjacobi",
            "bilu0",
            "dilu",
            "eisenstat",
            "subdomain-ilu",
            pc if method != "cg" else "none",
        )
    options = {"method": method, "pc": pc, "transpose": pick(rng, False, True), "restart": pick(rng, None, 7, 60)}
    if device == "gpu" and pc == "bilu0" and symmetric and rng.random() < 0.5:
        return {**options, "kernels": "vendor"}  # the vendor's factorisation does not pivot
    if pc in ("vpbjacobi", "bilu0", "dilu", "eisenstat", "subdomain-ilu", "chow-patel"):
        options["pc.precision"] = pick(rng, None, "fp64", "fp32")
    if pc in ("bilu0", "dilu", "eisenstat", "subdomain-ilu", "chow-patel"):
        options["ilu.schedule"] = pick(rng, None, "levels", "dataflow")
    extra = {
        "bilu0": ("ilu.relaxation", 0.9),
        "subdomain-ilu": ("ilu.subdomain_rows", pick(rng, 32, 100)),
        "chow-patel": ("ilu.sweeps", pick(rng, 2, 6)),
    }
    return {**options, **dict([extra[pc]] if pc in extra and rng.random() < 0.6 else [])}


def check_solve(rng, resident, dense, options):
    operator = dense.T if options["transpose"] else dense
    b = rng.standard_normal((len(dense), pick(rng, 1, 1, 3))) * 10.0 ** rng.integers(-8, 9)
    exact = np.linalg.solve(operator, b)
    guess = pick(rng, None, exact * rng.uniform(0, 2, b.shape))
    result = resident.solve(b, guess=guess, rtol=RTOL, history=True, **options)

    assert result.converged, (result.reason, options)
    for name in ("method", "pc", "kernels"):
        assert options.get(name, "auto") in ("auto", getattr(result, name)), (options, result.notes)
    residuals = np.linalg.norm(b - operator @ result.x, axis=0) / np.linalg.norm(b, axis=0)
    assert residuals.max() <= RTOL * 1.001, options
    assert np.linalg.norm(result.x - exact) <= 1e-6 * np.linalg.norm(exact), options
    for column, residual in zip(result.columns, residuals, strict=True):
        assert column.relative_residual == pytest.approx(residual, abs=1e-13), options
        assert column.history.size == column.iterations + 1, options
        assert guess is not None or column.history[0] == pytest.approx(1), options


@pytest.mark.parametrize("seed", range(40))
def test_random_system(client, ranks, device, seed):
    rng = np.random.default_rng([seed, ranks])
    size, symmetric = pick(rng, 1, 1, 2, 3, 3, 4, 5, 6, 7, 8, 11), pick(rng, False, True)
    block_rows = min(pick(rng, 1, 2, 31, 32, 33, 64, 65, 150), 400 // size)
    upload = Upload(rng, random_blocks(rng, block_rows, size, symmetric))

    with client.matrix(upload.arrays, block_size=size, **random_placement(rng, block_rows, size, ranks)) as resident:
        for _ in range(2):
            options = random_options(rng, symmetric, device)
            check_solve(rng, resident, upload.dense(), options)
            # Scaling rows and columns alike keeps a symmetric matrix so.
            scale = rng.uniform(0.8, 1.25, upload.shape[0] // upload.blocks.shape[1])
            upload.blocks *= (scale[upload.rows] * scale[upload.columns])[:, None, None]
            resident.update(upload.values())
            check_solve(rng, resident, upload.dense(), {**options, "pc.update": pick(rng, "rebuild", "keep", "auto")})
