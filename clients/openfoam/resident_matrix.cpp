// The entries go as KD_COO in OpenFOAM's own order: the diagonal, the upper and the lower triangle, and each coupled
// patch. The daemon sums those that coincide, as where a cyclic patch joins two neighbours.
#include "resident_matrix.h"

#include "PstreamReduceOps.H"
#include "cyclicLduInterface.H"
#include "cyclicLduInterfaceField.H"
#include "globalIndex.H"
#include "polyMesh.H"
#include "processorLduInterfaceField.H"

#include <algorithm>

using namespace Foam;

namespace
{

using System = lduMatrix::solver;
constexpr auto NON_BLOCKING = UPstream::commsTypes::nonBlocking;

// A patch on which each face couples its cell to one other.
struct Coupling {
    label patch;
    const cyclicLduInterfaceField *cyclic;       // either this
    const processorLduInterfaceField *processor; // or this
    label neighbour;                             // the patch, or the process, on the other side
};

word name_of(const System &system, label patch)
{
    const polyMesh *mesh = isA<polyMesh>(system.matrix().mesh());
    return mesh ? mesh->boundaryMesh()[patch].name() : name(patch);
}

std::vector<Coupling> couplings_of(const System &system)
{
    std::vector<Coupling> couplings;
    for (label patch = 0; patch < system.interfaces().size(); patch++) {
        const lduInterfaceField *field = system.interfaces().get(patch);
        if (!field)
            continue;
        const lduInterface &interface = field->interface();
        if (const auto *cyclic = isA<cyclicLduInterfaceField>(*field))
            couplings.push_back({patch, cyclic, nullptr, refCast<const cyclicLduInterface>(interface).neighbPatchID()});
        else if (const auto *processor = isA<processorLduInterfaceField>(*field))
            couplings.push_back({patch, nullptr, processor, processor->neighbProcNo()});
        else
            FatalErrorInFunction << "krylovd cannot solve for " << system.fieldName() << ": patch "
                                 << name_of(system, patch) << " has the type " << field->interfaceFieldType()
                                 << ", and only processor and cyclic patches may be coupled" << exit(FatalError);
    }
    return couplings;
}

// Brings `known` up to date with all that this process adds to the pattern, and returns whether it differed.
bool copy_addressing(const System &system, std::vector<labelList> &known)
{
    const lduAddressing &ldu = system.matrix().lduAddr();
    DynamicList<label> outline{ldu.size()};
    std::vector<const labelUList *> lists{&outline, &ldu.lowerAddr(), &ldu.upperAddr()};
    for (const Coupling &coupling : couplings_of(system)) {
        outline.append({coupling.patch, label(coupling.cyclic != nullptr), coupling.neighbour});
        lists.push_back(&ldu.patchAddr(coupling.patch));
    }
    const auto same = [](const labelUList *now, const labelList &before) {
        return std::equal(now->begin(), now->end(), before.begin(), before.end());
    };
    if (std::equal(lists.begin(), lists.end(), known.begin(), known.end(), same))
        return false;
    known.clear();
    for (const labelUList *list : lists)
        known.emplace_back(*list);
    return true;
}

struct Pattern {
    DynamicList<label> rows, columns;

    void append(const labelUList &more_rows, const labelUList &more_columns)
    {
        rows.append(more_rows);
        columns.append(more_columns);
    }
};

// Collective. `numbers` has each cell's global row.
Pattern pattern_of(const System &system, const labelList &numbers)
{
    const lduAddressing &ldu = system.matrix().lduAddr();
    const std::vector<Coupling> couplings = couplings_of(system);
    const auto global = [&](const labelUList &cells) { return labelList(labelUIndList(numbers, cells)); };
    const auto interface = [&](label patch) -> const lduInterface & { return system.interfaces()[patch].interface(); };

    const label first_request = UPstream::nRequests();
    for (const Coupling &coupling : couplings)
        if (coupling.processor)
            interface(coupling.patch).initInternalFieldTransfer(NON_BLOCKING, numbers, ldu.patchAddr(coupling.patch));
    UPstream::waitRequests(first_request);

    Pattern pattern;
    pattern.append(numbers, numbers);
    pattern.append(global(ldu.lowerAddr()), global(ldu.upperAddr()));
    pattern.append(global(ldu.upperAddr()), global(ldu.lowerAddr()));
    for (const Coupling &coupling : couplings) {
        const labelList rows = global(ldu.patchAddr(coupling.patch));
        if (coupling.cyclic)
            pattern.append(rows, global(ldu.patchAddr(coupling.neighbour)));
        else
            pattern.append(rows, interface(coupling.patch).internalFieldTransfer(NON_BLOCKING, numbers)());
    }
    return pattern;
}

// Across a rotation, OpenFOAM keeps a component's coupling to itself in the matrix, and moves the rest to the source.
solveScalarField coefficients_of(const System &system, const Coupling &coupling, direction component)
{
    const scalarField &negated = system.interfaceBouCoeffs()[coupling.patch];
    solveScalarField coefficients(negated.size());
    std::transform(negated.begin(), negated.end(), coefficients.begin(), std::negate<>());
    if (coupling.cyclic)
        coupling.cyclic->transformCoupleField(coefficients, component);
    else
        coupling.processor->transformCoupleField(coefficients, component);
    return coefficients;
}

} // namespace

// Returns whether any value differed.
bool krylovd::ResidentMatrix::copy_values(const System &system, direction component)
{
    double *next = values_;
    bool differs = false;
    const auto copy = [&](const auto &part) {
        differs = differs || !std::equal(part.begin(), part.end(), next);
        next = differs ? std::copy(part.begin(), part.end(), next) : next + part.size();
    };
    copy(system.matrix().diag());
    copy(system.matrix().upper());
    copy(system.matrix().lower());
    for (const Coupling &coupling : couplings_of(system))
        copy(coefficients_of(system, coupling, component));
    return differs;
}

void krylovd::ResidentMatrix::create(const System &system, direction component)
{
    const label comm = connection_.comm(), cells = system.matrix().lduAddr().size();
    const globalIndex ranges(cells, comm);
    const std::string group = connection_.new_group();
    kd_member member{};
    member.struct_size = sizeof member;
    member.group = group.c_str();
    member.number = UPstream::myProcNo(comm);
    member.count = UPstream::nProcs(comm);
    member.first_row = ranges.localStart(member.number);
    member.rows = cells;
    const Pattern pattern = pattern_of(system, identity(cells, member.first_row));

    release();
    const size_t entries = pattern.rows.size(), numbers = entries + 2 * size_t(cells);
    check(kd_buffer_create(connection_.client(), std::max<size_t>(numbers, 1) * sizeof(double), &buffer_));
    values_ = static_cast<double *>(kd_buffer_data(buffer_));
    b_ = values_ + entries;
    x_ = b_ + cells;
    copy_values(system, component);

    kd_matrix_desc desc{};
    desc.struct_size = sizeof desc;
    desc.format = KD_COO;
    desc.index_type = sizeof(label) == 8 ? KD_INT64 : KD_INT32;
    desc.rows = ranges.totalSize();
    desc.entries = entries;
    desc.row_index = pattern.rows.cdata();
    desc.column_index = pattern.columns.cdata();
    desc.values = values_;
    desc.member = member.count > 1 ? &member : nullptr;
    check(kd_matrix_create(connection_.client(), &desc, options_.c_str(), &matrix_));
}

void krylovd::ResidentMatrix::release()
{
    kd_matrix_release(&matrix_);
    kd_buffer_free(&buffer_);
}

krylovd::ResidentMatrix::Change krylovd::ResidentMatrix::update(const System &system, direction component)
{
    label change = copy_addressing(system, addressing_) ? PATTERN : copy_values(system, component) ? VALUES : NOTHING;
    reduce(change, maxOp<label>(), UPstream::msgType(), connection_.comm());
    if (change == PATTERN)
        create(system, component);
    else if (change == VALUES)
        check(kd_matrix_update(matrix_, values_, b_ - values_));
    return Change(change);
}

krylovd::ResidentMatrix::Report krylovd::ResidentMatrix::add_solution(const solveScalarField &b, solveScalarField &x,
                                                                      const std::string &options)
{
    std::copy(b.begin(), b.end(), b_);
    kd_report *report = nullptr;
    const kd_status status = kd_solve(matrix_, b_, x_, options.c_str(), &report);
    if (status != KD_NOT_CONVERGED)
        check(status);
    std::transform(x.begin(), x.end(), x_, x.begin(), std::plus<>());
    return {report, [](kd_report *owned) { kd_report_free(&owned); }};
}
