/* krylovd-flow preloads this into OPM Flow, where it takes the place of the function that makes the linear solver. */
#include "clients/dune/krylovd_dune.hh"
#include "clients/flow/flow_abi.hh"
#include "clients/flow/wells.hh"

#include <opm/common/OpmLog/OpmLog.hpp>

#include <cstdlib>
#include <limits>
#include <optional>
#include <utility>

namespace krylovd::flow
{

using Comm = Dune::OwnerOverlapCopyCommunication<int, int>;
template <int N>
using Matrix = Dune::BCRSMatrix<Opm::MatrixBlock<double, N, N>>;
template <int N>
using Vector = Dune::BlockVector<Dune::FieldVector<double, N>>;
template <int N>
using WellOperator = Opm::LinearOperatorExtra<Vector<N>, Vector<N>>;

namespace
{

/* The weights follow the fluids' densities and change slowly, and finding them costs about one iteration. */
constexpr int SOLVES_FOR_SAME_WEIGHTS = 5;

/* Flow asks for two digits, which take a few iterations, so the set-up matters most and a rough cycle is enough. FGMRES
 * applies CPR once in each, and not again at the end. Naming the pressure makes CPR the first choice of pc=auto. */
std::string solver_options(const Opm::PropertyTree &settings, std::size_t pressure_index)
{
    const char *const users = std::getenv("KRYLOVD_FLOW_OPTIONS");
    return "method=fgmres pc.update=auto pc.precision=fp32 amg.sweeps=1 max_iter=" +
           std::to_string(settings.get<int>("maxiter", 200)) + " cpr.pressure_index=" + std::to_string(pressure_index) +
           " " + (users ? users : "");
}

/* Flow tells the wells' cells only through the pattern of its own CPR, which has a row for each after the cells'. */
template <int N>
std::vector<Cells> list_wells(const WellOperator<N> &wells, std::size_t cells)
{
    std::vector<Cells> list(wells.getNumberOfExtraEquations());
    Matrix<1> pattern(cells + list.size(), cells + list.size(), 2, 1.0, Matrix<1>::implicit);
    for (std::size_t cell = 0; cell < cells; cell++)
        pattern.entry(cell, cell) = 1.0;
    wells.addWellPressureEquationsStruct(pattern);
    pattern.compress();
    for (std::size_t well = 0; well < list.size(); well++)
        for (auto entry = pattern[cells + well].begin(); entry != pattern[cells + well].end(); ++entry)
            if (entry.index() < cells)
                list[well].push_back(entry.index());
    return list;
}

/* Stands where Flow expects a preconditioner, and notices a Jacobian that was solved by something else. */
template <int N>
class Watch : public Dune::PreconditionerWithUpdate<Vector<N>, Vector<N>>
{
  public:
    bool awaits_solve = false;

    void update() override
    {
        if (std::exchange(awaits_solve, true))
            throw Error("Flow has used a solver of its own; leave out --accelerator-mode");
    }
    void pre(Vector<N> &, Vector<N> &) override {}
    void apply(Vector<N> &, const Vector<N> &) override {}
    void post(Vector<N> &) override {}
    Dune::SolverCategory::Category category() const override { return Dune::SolverCategory::overlapping; }
};

template <int N>
class FlowSolver : public Solver<Matrix<N>, Vector<N>, Comm>
{
    using Base = Solver<Matrix<N>, Vector<N>, Comm>;

  public:
    Watch<N> watch;

    /* Flow may replace the object that `well_operator` holds. */
    FlowSolver(const Matrix<N> &jacobian, const Comm &comm, const Opm::PropertyTree &settings,
               std::size_t pressure_index, const std::unique_ptr<WellOperator<N>> &well_operator,
               std::function<Vector<N>()> weights)
        : Base(jacobian, comm, settings.get<double>("tol", 1e-2), solver_options(settings, pressure_index)),
          jacobian_(jacobian), comm_(comm), well_operator_(well_operator), weights_(std::move(weights)),
          x_(jacobian.N()), y_(jacobian.N())
    {
        x_ = 0;
        y_ = 0;
    }

    using Base::apply;

    void apply(Vector<N> &x, Vector<N> &b, Dune::InverseOperatorResult &result) override
    {
        watch.awaits_solve = false;
        Base::apply(x, b, result);
        uses_cpr_ = this->report()->cpr_pressure_index >= 0;
        if (comm_.communicator().rank() == 0)
            log(*this->report());
    }

  private:
    void complete(kd_matrix *matrix) override
    {
        if (well_operator_)
            send_wells(matrix);
        if (weights_ && uses_cpr_ && solves_++ % SOLVES_FOR_SAME_WEIGHTS == 0)
            send_weights(matrix);
    }

    /* A multi-segment well throws where its equations are singular. NaN takes that failure to all processes. */
    void add_wells_product()
    {
        try {
            well_operator_->apply(x_, y_);
        } catch (const std::runtime_error &) {
            y_ = std::numeric_limits<double>::quiet_NaN();
        }
    }

    /* All processes run the same number of products, since that of a distributed well is collective. */
    bool probe_wells()
    {
        const WellProduct product = {reinterpret_cast<double *>(x_.data()), reinterpret_cast<double *>(y_.data()),
                                     [this] { add_wells_product(); },
                                     [this](std::size_t cell) { return &jacobian_[cell][cell][0][0]; }};
        wells_->probe(product, comm_.communicator().max(wells_->products_needed()));
        return comm_.communicator().min(int{wells_->matches(product)}) != 0;
    }

    /* Any two ranks differ in some bit. With x = 0 on those that lack it, y must be 0 there. */
    bool wells_span_processes()
    {
        bool spans = false;
        for (int bit = 1; bit < comm_.communicator().size(); bit *= 2) {
            const bool has_bit = (comm_.communicator().rank() & bit) != 0;
            x_ = has_bit ? 1 : 0;
            add_wells_product();
            spans = spans || (!has_bit && y_.one_norm() > 0);
            x_ = y_ = 0;
        }
        return comm_.communicator().max(int{spans}) != 0;
    }

    /* Listing them is slow, and needed again only when an action has added connections. */
    void send_wells(kd_matrix *matrix)
    {
        if (!wells_ || !probe_wells()) {
            if (wells_span_processes())
                throw Error("each well must lie within one process; leave out --allow-distributed-wells");
            wells_.emplace(list_wells<N>(*well_operator_, x_.size()), x_.size(), N);
            if (!probe_wells())
                DUNE_THROW(Dune::SolverAbort, "krylovd: the wells' equations are too close to singular");
        }
        this->check_together(wells_->send(matrix, this->global_rows()));
    }

    /* Nothing, on all processes, where Flow has none, as for a cell whose storage term is singular. */
    std::optional<std::vector<double>> find_weights()
    {
        std::vector<double> weights(this->owned_numbers());
        bool are_usable = true;
        try {
            this->pack(weights_(), weights.data());
        } catch (const std::exception &) {
            are_usable = false;
        }
        are_usable =
            are_usable && std::all_of(weights.begin(), weights.end(), [](double w) { return std::isfinite(w); });
        return comm_.communicator().min(int{are_usable}) ? std::optional(std::move(weights)) : std::nullopt;
    }

    /* Without Flow's weights CPR finds its own, so their failure must not cut the step. */
    void send_weights(kd_matrix *matrix)
    {
        const std::optional<std::vector<double>> weights = find_weights();
        kd_cpr_weights_desc desc{};
        desc.struct_size = sizeof desc;
        if (weights) {
            desc.count = static_cast<int64_t>(weights->size());
            desc.weights = weights->data();
        } else {
            weights_ = nullptr;
            if (comm_.communicator().rank() == 0)
                Opm::OpmLog::info(
                    "krylovd: Flow has no true-IMPES weights for this model, so CPR takes quasi-IMPES ones");
        }
        this->check_together(kd_matrix_set_cpr_weights(matrix, &desc));
    }

    void log(const kd_report &report)
    {
        const std::string choice = std::string(report.method) + " and " + report.pc + " on the " + report.device;
        if (choice != std::exchange(choice_, choice))
            Opm::OpmLog::info("krylovd solves blocks of " + std::to_string(N) + " with " + choice);
        for (int64_t k = 0; k < report.note_count; k++)
            Opm::OpmLog::debug(std::string("krylovd: ") + report.notes[k]);
    }

    const Matrix<N> &jacobian_;
    const Comm &comm_;
    const std::unique_ptr<WellOperator<N>> &well_operator_;
    std::function<Vector<N>()> weights_;
    Vector<N> x_, y_;
    std::optional<Wells> wells_;
    std::string choice_;
    bool uses_cpr_ = true;
    int64_t solves_ = 0;
};

} // namespace
} // namespace krylovd::flow

/* Flow keeps its Jacobian in one object, so one solver serves however often it asks. */
template <class Matrix, class Vector, class Comm>
void Opm::detail::FlexibleSolverInfo<Matrix, Vector, Comm>::create(const Matrix &jacobian, bool,
                                                                   const PropertyTree &settings,
                                                                   std::size_t pressure_index,
                                                                   std::function<Vector()> true_impes_weights,
                                                                   Comm &comm)
{
    if (!solver) {
        auto ours = std::make_unique<krylovd::flow::FlowSolver<Matrix::block_type::rows>>(
            jacobian, comm, settings, pressure_index, wells, std::move(true_impes_weights));
        preconditioner = &ours->watch;
        solver = std::move(ours);
    }
    preconditioner->update();
}

#define INSTANTIATE(N)                                                                                                 \
    template struct Opm::detail::FlexibleSolverInfo<krylovd::flow::Matrix<N>, krylovd::flow::Vector<N>,                \
                                                    krylovd::flow::Comm>
INSTANTIATE(1);
INSTANTIATE(2);
INSTANTIATE(3);
INSTANTIATE(4);
INSTANTIATE(5);
INSTANTIATE(6);
