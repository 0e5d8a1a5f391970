/* A Dune::InverseOperator that solves on a krylovd daemon. docs/dune.md is the manual.
 *
 *     krylovd::Solver<Matrix, Vector> solver(a, 1e-8);
 *     solver.apply(x, b, result);
 *
 * It links libkrylovd, and with a communication object also libkrylovd_mpi. */
#ifndef KRYLOVD_DUNE_HH
#define KRYLOVD_DUNE_HH

#include <dune/common/timer.hh>
#include <dune/istl/bcrsmatrix.hh>
#include <dune/istl/bvector.hh>
#include <dune/istl/solver.hh>

#include <krylovd.h>
#if HAVE_MPI
#include <dune/istl/owneroverlapcopy.hh>
#include <krylovd_mpi.h>
#endif

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <locale>
#include <memory>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

namespace krylovd
{

/* A failure that other values would not mend, such as a lost daemon or an unknown option. It is no ISTLError, which
 * simulators answer with a shorter step. */
struct Error : Dune::Exception {
    explicit Error(const std::string &cause) { message("krylovd: " + cause); }
};

/* Values that cannot be solved with raise Dune::SolverAbort, as in DUNE's own solvers. */
inline void check(kd_status status)
{
    if (status == KD_ERR_NOT_FINITE || status == KD_ERR_PRECONDITIONER)
        DUNE_THROW(Dune::SolverAbort, "krylovd: " << kd_last_error());
    if (status != KD_OK && status != KD_NOT_CONVERGED)
        throw Error(kd_last_error());
}

/* In place of a communication object. */
struct Sequential {
};

namespace detail
{

template <auto release>
struct Release {
    template <class T>
    void operator()(T *handle) const
    {
        release(&handle);
    }
};
template <class T, auto release>
using Handle = std::unique_ptr<T, Release<release>>;

constexpr kd_value_type value_type(double) { return KD_FP64; }
constexpr kd_value_type value_type(float) { return KD_FP32; }
constexpr kd_value_type value_type(std::complex<double>) { return KD_COMPLEX_FP64; }
constexpr kd_value_type value_type(std::complex<float>) { return KD_COMPLEX_FP32; }

inline std::string rtol_option(double reduction)
{
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(17);
    text << "rtol=" << reduction << ' ';
    return text.str();
}

/* What depends on the processes that share a matrix. All calls are collective. */
template <class Comm>
class Group;

template <>
class Group<Sequential>
{
  public:
    kd_status connect(kd_client **client) const { return kd_connect(nullptr, nullptr, client); }
    kd_status create(kd_client *client, const kd_matrix_desc *desc, const char *options, kd_matrix **matrix) const
    {
        return kd_matrix_create(client, desc, options, matrix);
    }
    std::vector<bool> owned(std::size_t rows) const { return std::vector<bool>(rows, true); }
    int64_t first_row(int64_t) const { return 0; }
    template <class Vector>
    void fill_ghosts(Vector &) const
    {
    }
    bool any(bool mine) const { return mine; }
    Dune::SolverCategory::Category category() const { return Dune::SolverCategory::sequential; }
};

#if HAVE_MPI
template <class Global, class Local>
class Group<Dune::OwnerOverlapCopyCommunication<Global, Local>>
{
    const Dune::OwnerOverlapCopyCommunication<Global, Local> &comm_;

  public:
    explicit Group(const Dune::OwnerOverlapCopyCommunication<Global, Local> &comm) : comm_(comm)
    {
        if (comm.category() == Dune::SolverCategory::nonoverlapping)
            throw Error("the decomposition must be overlapping, so that each owner has its whole rows");
    }
    kd_status connect(kd_client **client) const
    {
        return kd_mpi_connect(comm_.communicator(), nullptr, nullptr, client);
    }
    kd_status create(kd_client *client, const kd_matrix_desc *desc, const char *options, kd_matrix **matrix) const
    {
        return kd_mpi_matrix_create(comm_.communicator(), client, desc, options, matrix);
    }
    /* An index set need not list the rows that no other process has. */
    std::vector<bool> owned(std::size_t rows) const
    {
        std::vector<bool> is_owned(rows, true);
        for (const auto &index : comm_.indexSet())
            is_owned.at(index.local().local()) = index.local().attribute() == Dune::OwnerOverlapCopyAttributeSet::owner;
        return is_owned;
    }
    int64_t first_row(int64_t rows) const
    {
        int64_t end = 0;
        MPI_Scan(&rows, &end, 1, MPI_INT64_T, MPI_SUM, comm_.communicator());
        return end - rows;
    }
    template <class Vector>
    void fill_ghosts(Vector &vector) const
    {
        if (comm_.communicator().size() > 1)
            comm_.copyOwnerToAll(vector, vector);
    }
    bool any(bool mine) const { return comm_.communicator().max(int{mine}) != 0; }
    Dune::SolverCategory::Category category() const { return comm_.category(); }
};
#endif

} // namespace detail

/* Like DUNE's iterative solvers, it refers to the matrix, and each apply() sees its present entries. The connection,
 * the pattern and the preconditioner's analysis last as long as the solver, so keep it from one solve to the next. */
template <class Matrix, class Vector, class Comm = Sequential>
class Solver : public Dune::InverseOperator<Vector, Vector>
{
    using Number = typename Vector::field_type;
    using Block = typename Matrix::block_type;
    static constexpr std::size_t N = sizeof(typename Vector::block_type) / sizeof(Number);
    static_assert(std::is_same_v<typename Matrix::field_type, Number> && sizeof(Block) == N * N * sizeof(Number),
                  "the blocks must be numbers or square FieldMatrices that fit the vector's");

  public:
    /* `options` are those of docs/options.md. The daemon is $KRYLOVD_SERVER, or else a private one. */
    Solver(const Matrix &a, double reduction, const std::string &options = "")
        : a_(a), options_("relative_to=initial " + detail::rtol_option(reduction) + options)
    {
        connect();
    }

    /* Only the owners' rows of the matrix and of b are read. x comes back consistent. */
    Solver(const Matrix &a, const Comm &comm, double reduction, const std::string &options = "")
        : a_(a), group_(comm), options_("relative_to=initial " + detail::rtol_option(reduction) + options)
    {
        connect();
    }

    void apply(Vector &x, Vector &b, Dune::InverseOperatorResult &result) override { solve(x, b, "", result); }

    void apply(Vector &x, Vector &b, double reduction, Dune::InverseOperatorResult &result) override
    {
        solve(x, b, detail::rtol_option(reduction), result);
    }

    Dune::SolverCategory::Category category() const override { return group_.category(); }

    /* Of the last apply(); null before the first, and after one that threw. */
    const kd_report *report() const { return report_.get(); }

  protected:
    /* Runs before each solve, once the daemon has the values: the place to set wells, weights or a null space. */
    virtual void complete(kd_matrix *) {}

    /* The daemon's block row for each of this process's rows. */
    const std::vector<int64_t> &global_rows() const { return global_rows_; }

    /* Writes the owned blocks one after another, as the library takes a vector. */
    void pack(const Vector &vector, Number *out) const
    {
        for (std::size_t k = 0; k < owned_rows_.size(); k++)
            std::memcpy(out + k * N, &vector[owned_rows_[k]], N * sizeof(Number));
    }

    std::size_t owned_numbers() const { return owned_rows_.size() * N; }

    /* For a collective call of the library. A private daemon ends with the first process's solver, so that process
     * must not go on before all have their answer. */
    void check_together(kd_status status) const
    {
        const bool has_failed = group_.any(status != KD_OK && status != KD_NOT_CONVERGED);
        check(status);
        if (has_failed)
            throw Error("the call has failed on another process");
    }

  private:
    void connect()
    {
        kd_client *client = nullptr;
        check(group_.connect(&client));
        client_.reset(client);
    }

    /* The owned rows come first in the local indices, and the others are the ghosts. */
    std::vector<int64_t> number_rows()
    {
        const std::vector<bool> is_owned = group_.owned(a_.N());
        const int64_t count = std::count(is_owned.begin(), is_owned.end(), true), first = group_.first_row(count);
        std::vector<int64_t> ghosts;
        owned_rows_.clear();
        global_rows_.assign(a_.N(), -1);
        local_index_.resize(a_.N());
        for (std::size_t row = 0; row < a_.N(); row++)
            if (is_owned[row]) {
                local_index_[row] = static_cast<int64_t>(owned_rows_.size());
                global_rows_[row] = first + local_index_[row];
                owned_rows_.push_back(row);
            }
        group_.fill_ghosts(global_rows_);
        for (std::size_t row = 0; row < a_.N(); row++)
            if (!is_owned[row]) {
                local_index_[row] = count + static_cast<int64_t>(ghosts.size());
                ghosts.push_back(global_rows_[row]);
            }
        return ghosts;
    }

    void read_pattern()
    {
        row_start_.assign(1, 0);
        columns_.clear();
        for (const std::size_t row : owned_rows_) {
            for (auto entry = a_[row].begin(); entry != a_[row].end(); ++entry)
                columns_.push_back(local_index_[entry.index()]);
            row_start_.push_back(static_cast<int64_t>(columns_.size()));
        }
    }

    bool has_same_pattern() const
    {
        bool same = matrix_ && a_.N() == local_index_.size();
        for (std::size_t k = 0; same && k < owned_rows_.size(); k++) {
            const auto &row = a_[owned_rows_[k]];
            same = std::equal(row.getindexptr(), row.getindexptr() + row.size(), columns_.begin() + row_start_[k],
                              columns_.begin() + row_start_[k + 1],
                              [this](std::size_t column, int64_t sent) { return local_index_[column] == sent; });
        }
        return same;
    }

    Number *values() const { return static_cast<Number *>(kd_buffer_data(buffer_.get())); }
    std::size_t value_count() const { return columns_.size() * N * N; }

    void read_values()
    {
        Number *const first = values();
        for (std::size_t k = 0; k < owned_rows_.size(); k++) {
            const auto &row = a_[owned_rows_[k]];
            Number *const place = first + row_start_[k] * N * N;
            const std::size_t bytes = row.size() * sizeof(Block);
            is_unsent_ = is_unsent_ || (bytes && std::memcmp(place, row.getptr(), bytes) != 0);
            if (is_unsent_ && bytes)
                std::memcpy(place, row.getptr(), bytes);
        }
    }

    void upload()
    {
        matrix_.reset();
        const std::vector<int64_t> ghosts = number_rows();
        read_pattern();
        kd_buffer *buffer = nullptr;
        const std::size_t numbers = std::max<std::size_t>(value_count() + 2 * owned_numbers(), 1);
        const kd_status status = kd_buffer_create(client_.get(), numbers * sizeof(Number), &buffer);
        buffer_.reset(buffer);
        check_together(status);
        read_values();

        kd_matrix_desc desc{};
        desc.struct_size = sizeof desc;
        desc.format = KD_BSR;
        desc.index_type = KD_INT64;
        desc.value_type = detail::value_type(Number{});
        desc.block_size = N;
        desc.rows = static_cast<int64_t>(owned_numbers());
        desc.entries = static_cast<int64_t>(columns_.size());
        desc.row_index = row_start_.data();
        desc.column_index = columns_.data();
        desc.values = values();
        desc.local_indices = 1;
        desc.ghost_count = static_cast<int64_t>(ghosts.size());
        desc.ghosts = ghosts.data();
        kd_matrix *matrix = nullptr;
        const kd_status created = group_.create(client_.get(), &desc, options_.c_str(), &matrix);
        matrix_.reset(matrix);
        check_together(created);
    }

    /* Unchanged values are not sent again, so that their preconditioner stays too. */
    void send_matrix()
    {
        if (group_.any(!has_same_pattern())) {
            upload();
        } else {
            read_values();
            if (group_.any(is_unsent_))
                check_together(kd_matrix_update(matrix_.get(), values(), static_cast<int64_t>(value_count())));
        }
        is_unsent_ = false;
    }

    void solve(Vector &x, const Vector &b, const std::string &options, Dune::InverseOperatorResult &result)
    {
        const Dune::Timer timer;
        result.clear();
        report_.reset();
        if (group_.any(a_.M() != a_.N() || x.size() != a_.N() || b.size() != a_.N()))
            throw Error("the matrix must be square, and x and b must have a block for each of its rows");
        send_matrix();
        complete(matrix_.get());

        Number *const rhs = values() + value_count(), *const solution = rhs + owned_numbers();
        pack(b, rhs);
        pack(x, solution);
        const bool has_guess =
            group_.any(std::any_of(solution, solution + owned_numbers(), [](Number v) { return v != Number{}; }));
        kd_solve_desc desc{};
        desc.struct_size = sizeof desc;
        desc.value_type = detail::value_type(Number{});
        desc.b = rhs;
        desc.guess = has_guess ? solution : nullptr;
        desc.x = solution;
        kd_report *report = nullptr;
        const kd_status status = kd_solve_with(matrix_.get(), &desc, options.c_str(), &report);
        report_.reset(report);
        check_together(status);

        for (std::size_t k = 0; k < owned_rows_.size(); k++)
            std::memcpy(static_cast<void *>(&x[owned_rows_[k]]), solution + k * N, N * sizeof(Number));
        group_.fill_ghosts(x);
        result.converged = report->converged != 0;
        result.iterations = static_cast<int>(report->iterations);
        result.reduction = report->relative_residual;
        result.conv_rate = std::pow(result.reduction, 1.0 / std::max(result.iterations, 1));
        result.elapsed = timer.elapsed();
    }

    const Matrix &a_;
    detail::Group<Comm> group_;
    std::string options_;
    std::vector<std::size_t> owned_rows_;
    std::vector<int64_t> global_rows_, local_index_; /* for each of the matrix's rows */
    std::vector<int64_t> row_start_, columns_;       /* as the daemon has them */
    bool is_unsent_ = false;                         /* the buffer's values differ from the daemon's */
    detail::Handle<kd_client, kd_disconnect> client_;
    detail::Handle<kd_buffer, kd_buffer_free> buffer_; /* the values, b and x */
    detail::Handle<kd_matrix, kd_matrix_release> matrix_;
    detail::Handle<kd_report, kd_report_free> report_;
};

} // namespace krylovd

#endif
