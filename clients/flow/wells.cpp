#include "clients/flow/wells.hh"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace krylovd::flow
{

namespace
{

/* An entry that has cancelled to this share of its terms is zero. */
constexpr double NEGLIGIBLE = 1e-11;

/* The share of a group's entries by which its product may differ from Flow's. Rounding stays far below it. */
constexpr double MISMATCH = 1e-6;

constexpr std::size_t MAX_WELL_UNKNOWNS = 256;

/* From 1 to 2, and without a pattern that couplings could cancel on. */
double test_value(std::size_t row)
{
    const double multiple = static_cast<double>(row) * 0.6180339887498949;
    return 1 + multiple - static_cast<double>(static_cast<int64_t>(multiple));
}

} // namespace

Wells::Wells(const std::vector<Cells> &wells, std::size_t cells, std::size_t block_size)
    : rows_(cells * block_size), block_size_(block_size), groups_(wells.size())
{
    std::vector<std::size_t> parent(wells.size()); /* union-find */
    std::iota(parent.begin(), parent.end(), 0);
    const auto root = [&parent](std::size_t well) {
        while (parent[well] != well)
            well = parent[well] = parent[parent[well]];
        return well;
    };
    std::map<std::size_t, std::size_t> first_well;
    for (std::size_t well = 0; well < wells.size(); well++)
        for (const std::size_t cell : wells[well])
            parent[root(first_well.emplace(cell, well).first->second)] = root(well);
    for (const auto &[cell, well] : first_well)
        for (std::size_t k = 0; k < block_size; k++)
            groups_[root(well)].rows.push_back(cell * block_size + k);
}

std::size_t Wells::products_needed() const
{
    std::size_t widest = 0;
    for (const Group &group : groups_)
        widest = std::max(widest, group.rows.size());
    return widest;
}

/* A step of left-looking LU with partial pivoting. A column that depends on the earlier ones adds no term, so a
 * standard well ends with about as many as it has unknowns. */
void Wells::Group::add_column(std::size_t j, const double *y, std::size_t n)
{
    const std::size_t m = rows.size();
    std::vector<double> column(m), size(m);
    for (std::size_t i = 0; i < m; i++)
        size[i] = std::abs(column[i] = y[rows[i]]) + scale[i % n * n + j % n];
    for (Term &term : terms) {
        const double factor = term.v[j] = column[term.pivot];
        for (std::size_t i = 0; i < m; i++) {
            column[i] -= factor * term.u[i];
            size[i] += std::abs(factor * term.u[i]);
        }
    }
    std::size_t pivot = 0;
    for (std::size_t i = 0; i < m; i++) {
        if (std::abs(column[i]) < NEGLIGIBLE * size[i])
            column[i] = 0;
        if (std::abs(column[i]) > std::abs(column[pivot]) || std::isnan(column[i]))
            pivot = i;
    }
    const double largest = column[pivot];
    if (largest == 0)
        return;
    for (double &entry : column)
        entry /= largest;
    terms.push_back({pivot, std::move(column), std::vector<double>(m)});
    terms.back().v[j] = largest;
}

void Wells::probe(const WellProduct &product, std::size_t products)
{
    const std::size_t n = block_size_;
    for (Group &group : groups_) {
        group.terms.clear();
        group.scale.assign(n * n, 0);
        for (std::size_t start = 0; start < group.rows.size(); start += n) {
            const double *const block = product.diagonal_block(group.rows[start] / n);
            for (std::size_t e = 0; e < n * n; e++)
                group.scale[e] = std::max(group.scale[e], std::abs(block[e]));
        }
    }
    for (std::size_t j = 0; j < products; j++) {
        for (const Group &group : groups_)
            if (j < group.rows.size())
                product.x[group.rows[j]] = 1;
        product.add();
        for (Group &group : groups_) {
            if (j < group.rows.size())
                group.add_column(j, product.y, n);
            for (const std::size_t row : group.rows)
                product.x[row] = product.y[row] = 0;
        }
    }
}

bool Wells::matches(const WellProduct &product) const
{
    for (std::size_t row = 0; row < rows_; row++)
        product.x[row] = test_value(row);
    product.add();
    for (const Group &group : groups_) {
        const std::size_t m = group.rows.size();
        double size = std::accumulate(group.scale.begin(), group.scale.end(), 0.0);
        for (const Term &term : group.terms) {
            double factor = 0;
            for (std::size_t j = 0; j < m; j++) {
                factor += term.v[j] * product.x[group.rows[j]];
                size += std::abs(term.v[j]);
            }
            for (std::size_t i = 0; i < m; i++)
                product.y[group.rows[i]] -= factor * term.u[i];
        }
        for (const std::size_t row : group.rows)
            if (!(std::abs(product.y[row]) > MISMATCH * size))
                product.y[row] = 0;
    }
    const bool agrees = std::none_of(product.y, product.y + rows_, [](double left) { return std::abs(left) > 0; });
    std::fill_n(product.x, rows_, 0);
    std::fill_n(product.y, rows_, 0);
    return agrees;
}

/* D is the identity, so a group with too many terms can pass as several wells. */
kd_status Wells::send(kd_matrix *matrix, const std::vector<int64_t> &global_cells) const
{
    std::vector<int32_t> sizes, perforations;
    std::vector<int64_t> cells;
    std::vector<double> b, c, d;
    for (const Group &group : groups_)
        for (std::size_t first = 0; first < group.terms.size(); first += MAX_WELL_UNKNOWNS) {
            const std::size_t count = std::min(group.terms.size() - first, MAX_WELL_UNKNOWNS);
            sizes.push_back(static_cast<int32_t>(count));
            perforations.push_back(static_cast<int32_t>(group.rows.size() / block_size_));
            for (std::size_t start = 0; start < group.rows.size(); start += block_size_) {
                cells.push_back(global_cells[group.rows[start] / block_size_]);
                for (std::size_t k = first; k < first + count; k++)
                    for (std::size_t i = start; i < start + block_size_; i++) {
                        b.push_back(group.terms[k].u[i]);
                        c.push_back(-group.terms[k].v[i]);
                    }
            }
            for (std::size_t k = 0; k < count * count; k++)
                d.push_back(k / count == k % count ? 1 : 0);
        }
    kd_wells_desc desc{};
    desc.struct_size = sizeof desc;
    desc.index_type = KD_INT64;
    desc.count = static_cast<int64_t>(sizes.size());
    desc.sizes = sizes.data();
    desc.perforation_counts = perforations.data();
    desc.cells = cells.data();
    desc.b = b.data();
    desc.c = c.data();
    desc.d = d.data();
    return kd_matrix_set_wells(matrix, &desc);
}

} // namespace krylovd::flow
