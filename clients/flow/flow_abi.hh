/* What the plug-in replaces in OPM Flow 2022.10. Flow declares it in ISTLSolverEbos.hpp, which includes headers that
 * are not installed, so its names and layout are stated here. */
#ifndef FLOW_FLOW_ABI_HH
#define FLOW_FLOW_ABI_HH

#include <dune/istl/bcrsmatrix.hh>
#include <dune/istl/owneroverlapcopy.hh>
#include <dune/istl/solver.hh>
#include <opm/simulators/linalg/PreconditionerWithUpdate.hpp>
#include <opm/simulators/linalg/PropertyTree.hpp>
#include <opm/simulators/linalg/WellOperators.hpp>

#include <functional>
#include <memory>

namespace Opm::detail
{

template <class Matrix, class Vector, class Comm>
struct FlexibleSolverInfo {
    /* For each Jacobian, Flow calls either this or preconditioner->update(), and then solver->apply(). */
    void create(const Matrix &jacobian, bool is_parallel, const PropertyTree &settings, std::size_t pressure_index,
                std::function<Vector()> true_impes_weights, Comm &comm);

    std::unique_ptr<Dune::InverseOperator<Vector, Vector>> solver;
    std::unique_ptr<Dune::AssembledLinearOperator<Matrix, Vector, Vector>> unused_operator;
    std::unique_ptr<LinearOperatorExtra<Vector, Vector>> wells; /* null if they are in the matrix */
    Dune::PreconditionerWithUpdate<Vector, Vector> *preconditioner;
    std::size_t interior_cells;
};

} // namespace Opm::detail

#endif
