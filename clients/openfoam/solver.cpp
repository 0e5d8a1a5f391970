// `solver krylovd;` in fvSolution: an lduMatrix::solver with OpenFOAM's own controls, residuals and log line.
#include "resident_matrix.h"

#include "PrecisionAdaptor.H"
#include "objectRegistry.H"

#include <map>
#include <sstream>

namespace Foam
{

namespace
{

// OpenFOAM makes a new solver object for each solve, so what outlasts one is kept here.
struct Session {
    Session(const dictionary &controls, label comm) : connection(controls, comm) {}

    krylovd::Connection connection;
    std::map<std::string, krylovd::ResidentMatrix> matrices;
};

std::map<std::string, Session> sessions;

// A field's values change little from one solve to the next.
const std::string DEFAULT_OPTIONS = "pc.update=auto ";

} // namespace

class krylovdSolver : public lduMatrix::solver
{
  public:
    TypeName("krylovd");
    using lduMatrix::solver::solver;

    solverPerformance solve(scalarField &psi, const scalarField &source, direction component) const override
    {
        PrecisionAdaptor<solveScalar, scalar> x(psi);
        return scalarSolve(x.ref(), ConstPrecisionAdaptor<solveScalar, scalar>(source)(), component);
    }

    // The daemon solves for the correction. So both residuals are OpenFOAM's own, with the jump of a fan or a baffle,
    // which its product adds for psi alone.
    solverPerformance scalarSolve(solveScalarField &psi, const solveScalarField &source,
                                  direction component) const override
    {
        solveScalarField product(psi.size()), residual(psi.size());
        matrix_.Amul(product, psi, interfaceBouCoeffs_, interfaces_, component);
        const solveScalar norm_factor = normFactor(psi, source, product, residual);
        const auto measure = [&](bool is_initial) {
            subtract(residual, source, product);
            matrix_.setResidualField(ConstPrecisionAdaptor<scalar, solveScalar>(residual)(), fieldName_, is_initial);
            return gSumMag(residual, matrix_.mesh().comm()) / norm_factor;
        };

        solverPerformance performance(typeName, fieldName_);
        performance.finalResidual() = performance.initialResidual() = measure(true);
        if (minIter_ > 0 || !performance.checkConvergence(tolerance_, relTol_, log_)) {
            krylovd::ResidentMatrix &matrix = resident_matrix();
            const auto change = matrix.update(*this, component);
            const auto report = matrix.add_solution(residual, psi, stopping_options(norm_factor));
            describe(*report, change);
            performance.nIterations() = report->iterations;
            matrix_.Amul(product, psi, interfaceBouCoeffs_, interfaces_, component);
        }
        performance.finalResidual() = measure(false);
        performance.checkConvergence(tolerance_, relTol_, log_);
        return performance;
    }

  private:
    std::string text_of(const word &key) const { return controlDict_.getOrDefault<string>(key, ""); }

    // Ux, Uy and Uz share a matrix, since their values are mostly the same. The key only decides how much is reused.
    krylovd::ResidentMatrix &resident_matrix() const
    {
        const lduMesh &mesh = matrix_.mesh();
        const std::string daemon =
            std::to_string(mesh.comm()) + '\n' + text_of("server") + '\n' + text_of("connection");
        Session &session = sessions.try_emplace(daemon, controlDict_, mesh.comm()).first->second;

        const std::string region = mesh.hasDb() ? mesh.thisDb().name() : word::null;
        const std::string field = fieldName_.substr(0, fieldName_.find_last_not_of("xyz") + 1);
        const std::string options = DEFAULT_OPTIONS + text_of("options");
        return session.matrices.try_emplace(region + '\n' + field + '\n' + options, session.connection, options)
            .first->second;
    }

    std::string stopping_options(solveScalar norm_factor) const
    {
        std::ostringstream text;
        text.precision(17);
        text << "norm=1 rtol=" << std::min<double>(relTol_, 1) << " atol=" << tolerance_ * norm_factor
             << " min_iter=" << max(minIter_, label(0)) << " max_iter=" << max(minIter_, maxIter_);
        return text.str();
    }

    // As with OpenFOAM's own solvers, it is no failure to reach the limit of the precision, or maxIter with some gain.
    void describe(const kd_report &report, krylovd::ResidentMatrix::Change change) const
    {
        static const char *const sent[] = {"no values", "new values", "a new matrix"};
        const std::string reason = report.reason;
        const bool failed =
            !report.converged && reason != "rounding" && (reason != "max_iterations" || report.relative_residual > 1);
        if (!failed && log_ < (change == krylovd::ResidentMatrix::PATTERN ? 1 : 2))
            return;
        OSstream &log = Info.masterStream(matrix_.mesh().comm());
        log << "krylovd: " << fieldName_ << ": sent " << sent[change] << "; " << report.method << " with " << report.pc
            << " on the " << report.device << " ended with " << report.reason << endl;
        for (int64_t k = 0; k < report.note_count; k++)
            log << "krylovd: " << fieldName_ << ": " << report.notes[k] << endl;
    }
};

defineTypeNameAndDebug(krylovdSolver, 0);
lduMatrix::solver::addsymMatrixConstructorToTable<krylovdSolver> add_krylovd_for_symmetric_matrices;
lduMatrix::solver::addasymMatrixConstructorToTable<krylovdSolver> add_krylovd_for_asymmetric_matrices;

} // namespace Foam
