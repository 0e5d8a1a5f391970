// The daemon's copy of an lduMatrix with its coupled patches, and this process's part of b and x.
#ifndef KRYLOVD_FOAM_RESIDENT_MATRIX_H
#define KRYLOVD_FOAM_RESIDENT_MATRIX_H

#include "connection.h"
#include "lduMatrix.H"

#include <memory>
#include <vector>

namespace krylovd
{

class ResidentMatrix
{
  public:
    enum Change { NOTHING, VALUES, PATTERN };
    using Report = std::unique_ptr<kd_report, void (*)(kd_report *)>;

    ResidentMatrix(const Connection &connection, std::string options)
        : connection_(connection), options_(std::move(options))
    {
    }
    ResidentMatrix(const ResidentMatrix &) = delete;
    ResidentMatrix &operator=(const ResidentMatrix &) = delete;
    ~ResidentMatrix() { release(); }

    // Collective. Sends what differs from the last call, for that component of the field.
    Change update(const Foam::lduMatrix::solver &system, Foam::direction component);

    // Collective. Adds the solution for b to x; if the solve does not converge, its last iterate.
    Report add_solution(const Foam::solveScalarField &b, Foam::solveScalarField &x, const std::string &options);

  private:
    bool copy_values(const Foam::lduMatrix::solver &system, Foam::direction component);
    void create(const Foam::lduMatrix::solver &system, Foam::direction component);
    void release();

    const Connection &connection_;
    const std::string options_;
    std::vector<Foam::labelList> addressing_;
    kd_matrix *matrix_ = nullptr;
    kd_buffer *buffer_ = nullptr; // holds the three arrays
    double *values_ = nullptr, *b_ = nullptr, *x_ = nullptr;
};

} // namespace krylovd

#endif
