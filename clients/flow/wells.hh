/* Flow shows its wells only as a product y += W x. This finds W by probing, and factors it as W = -B^T C. */
#ifndef FLOW_WELLS_HH
#define FLOW_WELLS_HH

#include <krylovd.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace krylovd::flow
{

using Cells = std::vector<std::size_t>;

/* Both vectors have a block for each cell, and are zero between the calls of Wells. */
struct WellProduct {
    double *x, *y;
    std::function<void()> add;
    std::function<const double *(std::size_t cell)> diagonal_block; /* of the Jacobian, row by row */
};

class Wells
{
  public:
    /* `wells` lists the cells that each may ever perforate. */
    Wells(const std::vector<Cells> &wells, std::size_t cells, std::size_t block_size);

    std::size_t products_needed() const;

    /* Runs that many products, which may be more than are needed. */
    void probe(const WellProduct &product, std::size_t products);

    /* Whether one more product, on all cells, agrees with what was probed. NaN agrees with everything. */
    bool matches(const WellProduct &product) const;

    kd_status send(kd_matrix *matrix, const std::vector<int64_t> &global_cells) const;

  private:
    /* u v^T, with u[pivot] = 1. */
    struct Term {
        std::size_t pivot;
        std::vector<double> u, v;
    };

    /* Wells that share cells. W is block diagonal over the groups, so one product gives a column of each. */
    struct Group {
        std::vector<std::size_t> rows;
        std::vector<Term> terms;
        /* The largest magnitudes in the cells' diagonal blocks. Under pressure control, W itself may be only rounding.
         */
        std::vector<double> scale;

        void add_column(std::size_t j, const double *y, std::size_t n);
    };

    std::size_t rows_, block_size_;
    std::vector<Group> groups_;
};

} // namespace krylovd::flow

#endif
