/* krylovd::Solver on DUNE's own types. DUNE's product judges each answer. It runs on any number of processes. */
#include <krylovd_dune.hh>

#include <dune/common/parallel/mpihelper.hh>

#include <iostream>

namespace
{

constexpr int CELLS = 60;
using Comm = Dune::OwnerOverlapCopyCommunication<int, int>;
using Attribute = Dune::OwnerOverlapCopyAttributeSet;

#define EXPECT(condition) expect(condition, #condition, __LINE__)

void expect(bool holds, const char *condition, int line)
{
    if (!holds)
        DUNE_THROW(Dune::InvalidStateException, "line " << line << ": " << condition);
}

template <class Exception, class Call>
bool throws(Call call, const std::string &text)
{
    try {
        call();
    } catch (const Exception &error) {
        return std::string(error.what()).find(text) != std::string::npos;
    }
    return false;
}

/* Couples each of `rows` consecutive cells to those `reach` away, unsymmetrically, with unsymmetric blocks. */
template <class Matrix>
Matrix chain(int rows, int reach)
{
    Matrix a(rows, rows, 3, 1.0, Matrix::implicit);
    for (int i = 0; i < rows; i++)
        for (const int j : {i - reach, i, i + reach})
            if (j >= 0 && j < rows) {
                auto &&block = Dune::Impl::asMatrix(a.entry(i, j));
                for (std::size_t r = 0; r < block.N(); r++)
                    for (std::size_t c = 0; c < block.M(); c++)
                        block[r][c] = r != c ? 0.1 * (r + 1) - 0.15 * c : i == j ? 5 : j < i ? -2 : -1;
            }
    a.compress();
    return a;
}

template <class Matrix, class Vector>
double defect(const Matrix &a, const Vector &x, Vector b)
{
    a.mmv(x, b);
    return b.two_norm();
}

void check_manual()
{
    using Matrix = Dune::BCRSMatrix<double>;
    using Vector = Dune::BlockVector<double>;
    auto a = chain<Matrix>(CELLS, 1);
    Vector x(CELLS), b(CELLS);
    Dune::InverseOperatorResult result;
    x = 0;
    b = 1;
    /* snippet: dune 1 */
    EXPECT(result.converged && defect(a, x, b) < 1e-8 * b.two_norm());

    /* The reduction is that of the guess's defect. */
    x *= 1.001;
    const double before = defect(a, x, b);
    solver.apply(x, b, 1e-6, result);
    EXPECT(result.converged && defect(a, x, b) < 1e-6 * before && solver.report()->pc_reused);

    a[CELLS - 1][CELLS - 1] = 7;
    solver.apply(x = 0, b, result);
    EXPECT(defect(a, x, b) < 1e-8 * b.two_norm() && !solver.report()->pc_reused);

    a[3][3] = NAN;
    for (int attempt = 0; attempt < 2; attempt++)
        EXPECT(throws<Dune::SolverAbort>([&] { solver.apply(x, b, result); }, "row 3, column 3"));

    for (const int reach : {2, 1}) {
        a = chain<Matrix>(CELLS, reach);
        solver.apply(x = 0, b, result);
        EXPECT(defect(a, x, b) < 1e-8 * b.two_norm());
    }

    krylovd::Solver<Matrix, Vector> brief(a, 1e-8, "pc=none max_iter=2"), mistyped(a, 1e-8, "pc=ilu9");
    brief.apply(x = 0, b, result);
    EXPECT(!result.converged && result.iterations == 2);
    EXPECT(std::abs(result.reduction - defect(a, x, b) / b.two_norm()) < 1e-10);
    EXPECT(throws<krylovd::Error>([&] { mistyped.apply(x, b, result); }, "ilu9"));
    x.resize(1);
    EXPECT(throws<krylovd::Error>([&] { brief.apply(x, b, result); }, "a block for each of its rows"));
}

void check_complex()
{
    using Number = std::complex<float>;
    using Matrix = Dune::BCRSMatrix<Number>;
    using Vector = Dune::BlockVector<Number>;
    auto a = chain<Matrix>(CELLS, 1);
    a *= Number(1, 2);
    Vector x(CELLS), b(CELLS);
    Dune::InverseOperatorResult result;
    krylovd::Solver<Matrix, Vector>(a, 1e-5).apply(x = 0, b = Number(3, -1), result);
    EXPECT(result.converged && defect(a, x, b) < 2e-5 * b.two_norm());
}

/* Each process has its cells between two layers of overlap, so the owned rows do not come first. */
void check_parallel()
{
    using Matrix = Dune::BCRSMatrix<Dune::FieldMatrix<double, 3, 3>>;
    using Vector = Dune::BlockVector<Dune::FieldVector<double, 3>>;
    Comm comm(MPI_COMM_WORLD);
    const int rank = comm.communicator().rank(), size = comm.communicator().size();
    const int begin = CELLS * rank / size, end = CELLS * (rank + 1) / size;
    const int first = std::max(begin - 2, 0), rows = std::min(end + 2, CELLS) - first;
    comm.indexSet().beginResize();
    for (int i = 0; i < rows; i++) {
        const bool is_owned = first + i >= begin && first + i < end;
        comm.indexSet().add(first + i,
                            {static_cast<std::size_t>(i), is_owned ? Attribute::owner : Attribute::copy, true});
    }
    comm.indexSet().endResize();
    comm.remoteIndices().rebuild<false>();

    auto a = chain<Matrix>(rows, 1);
    Vector exact(rows), x(rows), b(rows);
    for (int i = 0; i < rows; i++)
        exact[i] = {std::sin(first + i), 1, 0.1 * (first + i)};
    Dune::InverseOperatorResult result;
    /* snippet: dune 2 */
    for (int step = 0; step < 2; step++) {
        a.mv(exact, b);
        comm.project(b);
        x = rank == 0 ? step : 0;
        solver.apply(x, b, result);
        x -= exact;
        EXPECT(result.converged && x.infinity_norm() < 1e-6);
        if (rank == size - 1)
            a[rows / 2][rows / 2] *= 2;
    }
    if (rank == size - 1)
        b[rows / 2] = INFINITY;
    EXPECT(throws<Dune::SolverAbort>([&] { solver.apply(x, b, result); }, "right-hand side is not finite"));

    Comm additive(MPI_COMM_WORLD, Dune::SolverCategory::nonoverlapping);
    EXPECT(throws<krylovd::Error>([&] { decltype(solver)(a, additive, 1e-8); }, "must be overlapping"));
}

} // namespace

int main(int argc, char **argv)
try {
    if (Dune::MPIHelper::instance(argc, argv).rank() == 0) {
        check_manual();
        check_complex();
    }
    check_parallel();
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
