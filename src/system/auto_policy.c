#include "src/system/auto_policy.h"

#include "kernels/multigrid.h"
#include "src/system/nested_options.h"

#include <sys/param.h>

enum {
    BICGSTAB = METHOD_INDEX(method_bicgstab),
    GMRES = METHOD_INDEX(method_gmres),
    FGMRES = METHOD_INDEX(method_fgmres),
    CG = METHOD_INDEX(method_cg),
    REFINEMENT = METHOD_INDEX(method_lu),
};
enum {
    NONE = PRECOND_INDEX(precond_none),
    JACOBI = PRECOND_INDEX(precond_jacobi),
    BLOCK_JACOBI = PRECOND_INDEX(precond_vpbjacobi),
    ILU = PRECOND_INDEX(precond_bilu0),
    AMG = PRECOND_INDEX(precond_amg),
    CPR = PRECOND_INDEX(precond_cpr),
    FIELDSPLIT = PRECOND_INDEX(precond_fieldsplit),
    SCHWARZ = PRECOND_INDEX(precond_schwarz),
    LU = PRECOND_INDEX(precond_lu),
    DIRECT = PRECOND_INDEX(precond_direct),
};

/* Up to here, dense LU costs about as much as one more failed attempt. */
enum { CHEAP_LU_ROWS = 2000 };

/* Below this, ILU has converged before multigrid has been set up. */
enum { MIN_MULTIGRID_ROWS = 5000 };

enum { MAX_FLOW_BLOCK = 6 };

enum { HINT_VENDOR = 1, HINT_ILU = 2, HINT_AMG = 4, HINT_CPR = 8, HINT_FIELDS = 16 };

int auto_hints(const ProblemInfo *s)
{
    const Options *asked = s->asked;
    const bool wants_split =
        s->has_fields || options_changed(option_table, "fieldsplit.", asked) || options_name_child(asked, FIELDSPLIT);
    const bool wants_amg = options_changed(option_table, "amg.", asked) || options_name_child(asked, AMG);
    const bool wants_cpr = options_changed(option_table, "cpr.", asked) || s->has_cpr_weights ||
                           (options_name_child(asked, CPR) && !options_name_child(asked, AMG));
    return (wants_split ? HINT_FIELDS : 0) | (asked->solver.pc.kernels == KERNELS_VENDOR ? HINT_VENDOR : 0) |
           (options_changed(option_table, "ilu.", asked) ? HINT_ILU : 0) | (wants_amg ? HINT_AMG : 0) |
           (wants_cpr ? HINT_CPR : 0);
}

bool fallbacks_contain(const FallbackList *fallbacks, SolverChoice choice)
{
    for (int k = 0; k < fallbacks->count; k++)
        if (same_choice(fallbacks->choices[k], choice))
            return true;
    return false;
}

void fallbacks_add(FallbackList *fallbacks, SolverChoice choice)
{
    if (!fallbacks_contain(fallbacks, choice) && fallbacks->count < MAX_FALLBACKS)
        fallbacks->choices[fallbacks->count++] = choice;
}

/* A method that the options name takes the place of the one that the choice would have. An inner method needs a
 * flexible one around it. */
static void offer(FallbackList *fallbacks, const ProblemInfo *s, int method, int pc)
{
    if (options_name_inner_method(s->asked, pc))
        method = FGMRES;
    fallbacks_add(
        fallbacks,
        (SolverChoice){s->asked->solver.krylov.method == METHOD_AUTO ? method : s->asked->solver.krylov.method, pc});
}

static bool suits_cg(const Traits *traits) { return traits->symmetric && traits->one_signed; }

/* The ILU factors of a definite matrix need not be definite. */
static void offer_methods(FallbackList *fallbacks, const ProblemInfo *s, const Traits *traits, int pc)
{
    if (is_factorisation(pc)) {
        offer(fallbacks, s, REFINEMENT, pc);
        return;
    }
    const bool is_triangular = pc == FIELDSPLIT && s->asked->solver.pc.fieldsplit.type != SPLIT_ADDITIVE;
    if (suits_cg(traits) && !precond_kind_has(pc, PC_ILU) && pc != CPR && pc != SCHWARZ && !is_triangular)
        offer(fallbacks, s, CG, pc);
    if (pc == FIELDSPLIT)
        offer(fallbacks, s, GMRES, pc);
    offer(fallbacks, s, BICGSTAB, pc);
    offer(fallbacks, s, GMRES, pc);
}

static bool allows_cpr(const ProblemInfo *s)
{
    return !s->is_complex && s->block_size <= MAX_CPR_BLOCK && s->asked->solver.krylov.method != CG;
}

/* A solid's matrix is unsymmetric where the rows of fixed unknowns were replaced and their columns were not. */
bool is_solid(const ProblemInfo *s, const Traits *traits)
{
    return traits->one_signed && (s->block_size > 1 || traits->has_nodes) &&
           (traits->symmetric_in_sample || s->has_near_null_space || traits->has_nodes);
}

static bool suits_cpr(const ProblemInfo *s, const Traits *traits)
{
    return s->block_size > 1 && !is_solid(s, traits) && allows_cpr(s);
}

static void offer_multigrid(FallbackList *fallbacks, const ProblemInfo *s, const Traits *traits)
{
    if (!traits->regular_blocks || s->is_complex || s->block_size > MAX_FLOW_BLOCK)
        return;
    if (suits_cg(traits))
        offer(fallbacks, s, CG, AMG);
    if (s->block_size == 1 && !traits->has_nodes
            ? traits->like_m_matrix || (traits->symmetric_in_sample && !traits->symmetric)
            : is_solid(s, traits) && !traits->symmetric)
        offer(fallbacks, s, BICGSTAB, AMG);
    if (suits_cpr(s, traits))
        offer(fallbacks, s, BICGSTAB, CPR);
}

/* Who sets a preconditioner's options means to use it; ILU's also reach the second stage of CPR. Otherwise multigrid
 * comes first where smooth errors are what slows ILU down: not where the diagonal or convection dominates, and
 * not on a scattered graph, whose coarse levels would also fill in. With high contrast it comes first at any size:
 * only its estimate of the error sees a region behind a nearly sealing layer. */
static void offer_before_ilu(FallbackList *fallbacks, const ProblemInfo *s, const Traits *traits)
{
    const int hints = auto_hints(s);
    const bool has_pressure = suits_cpr(s, traits);
    const bool pays = (s->rows >= MIN_MULTIGRID_ROWS || (traits->high_contrast && suits_cg(traits))) &&
                      (traits->diffusive || s->has_near_null_space) && !traits->scattered &&
                      (has_pressure || traits->nearly_symmetric);
    if ((hints & HINT_CPR && allows_cpr(s)) || (hints & HINT_AMG && has_pressure))
        offer(fallbacks, s, BICGSTAB, CPR);
    else if (hints & HINT_AMG && s->block_size <= MAX_CPR_BLOCK)
        offer(fallbacks, s, suits_cg(traits) ? CG : BICGSTAB, AMG);
    else if (pays && !(hints & HINT_VENDOR) && (has_pressure || !(hints & HINT_ILU)))
        offer_multigrid(fallbacks, s, traits);
}

static bool suits_field_split(const ProblemInfo *s, const Traits *traits)
{
    return traits->saddle_point && traits->nearly_symmetric && !traits->scattered && s->rows >= MIN_MULTIGRID_ROWS &&
           !auto_hints(s) && s->asked->solver.krylov.method != CG;
}

static void offer_preconditioners(FallbackList *fallbacks, const ProblemInfo *s, const Traits *traits)
{
    if (auto_hints(s) & HINT_FIELDS || suits_field_split(s, traits))
        offer(fallbacks, s, GMRES, FIELDSPLIT);
    offer_before_ilu(fallbacks, s, traits);
    if (suits_cg(traits) && s->rows >= MIN_MULTIGRID_ROWS && !auto_hints(s))
        offer(fallbacks, s, CG, ILU);
    offer(fallbacks, s, BICGSTAB, ILU);
    if (s->last_resort == LU && s->rows <= CHEAP_LU_ROWS)
        offer(fallbacks, s, REFINEMENT, LU);
    offer_multigrid(fallbacks, s, traits);
    if (suits_cg(traits))
        offer(fallbacks, s, CG, BLOCK_JACOBI);
    offer(fallbacks, s, GMRES, ILU);
    if (s->last_resort == LU)
        offer(fallbacks, s, REFINEMENT, LU);
    if (traits->regular_blocks)
        offer(fallbacks, s, GMRES, BLOCK_JACOBI);
    else if (!s->has_source)
        offer(fallbacks, s, GMRES, NONE);
}

/* The operator is symmetric, and definite unless a coefficient is negative. So is its low-order matrix, an M-matrix,
 * whose incomplete factors are definite too. */
static void offer_for_operator(FallbackList *fallbacks, const ProblemInfo *s)
{
    const bool is_named = s->asked->solver.pc.kind != PRECOND_AUTO;
    const int pc = is_named ? s->asked->solver.pc.kind : AMG;
    offer(fallbacks, s, CG, pc);
    if (!is_named)
        offer(fallbacks, s, CG, JACOBI);
    offer(fallbacks, s, GMRES, is_named ? pc : ILU);
    offer(fallbacks, s, BICGSTAB, is_named ? pc : NONE);
}

FallbackList auto_fallbacks(const ProblemInfo *s, const Traits *traits)
{
    FallbackList fallbacks = {0};
    if (s->matrix_free)
        offer_for_operator(&fallbacks, s);
    else if (s->asked->solver.pc.kind != PRECOND_AUTO)
        offer_methods(&fallbacks, s, traits, s->asked->solver.pc.kind);
    else
        offer_preconditioners(&fallbacks, s, traits);
    return fallbacks;
}

SolverChoice direct_choice(const ProblemInfo *s)
{
    const int method = s->asked->solver.krylov.method;
    return (SolverChoice){method == METHOD_AUTO ? REFINEMENT : method, DIRECT};
}

/* A few iterations with ILU cost little, and often suffice. Multigrid's set-up costs as much as a cheap factorisation,
 * and repays that on diffusion and flow, but not on solids. A field split suits a divergence, but not every constraint.
 */
bool deserves_trial(const ProblemInfo *s, const Traits *traits, SolverChoice choice)
{
    const int hints = auto_hints(s);
    if (hints & ~HINT_FIELDS || s->has_source)
        return true;
    if (choice.pc == FIELDSPLIT)
        return hints || traits->has_divergence;
    return traits->regular_blocks && (choice.pc != AMG || (s->block_size == 1 && traits->like_m_matrix));
}

SolverChoice rival_of(const ProblemInfo *s, const Traits *traits, SolverChoice choice)
{
    const bool has_rival = choice.pc == ILU && s->asked->solver.pc.kind == PRECOND_AUTO && !auto_hints(s) &&
                           s->block_size == 1 && s->rows >= MIN_MULTIGRID_ROWS && traits->diffusive &&
                           traits->like_m_matrix && traits->regular_blocks && !traits->scattered;
    return has_rival ? (SolverChoice){choice.method, AMG} : (SolverChoice){0};
}

/* A fallback loses the Krylov space, and BiCGStab and CG can stagnate for hundreds of iterations and then converge.
 * So they are left early only if a factorisation is at hand, and the earlier the cheaper that is. Multigrid is quick
 * where it works at all, and must not use up a small max_iter that ILU would have met. */
int64_t stagnation_window(const ProblemInfo *s, SolverChoice choice)
{
    enum { FOR_LU = 20, SHORT = 100, FOR_MULTIGRID = 200, MEDIUM = 500, LONG = 2000, ROWS_AN_ITERATION = 10 };
    enum { MAX_QUICKLY_FACTORED_ROWS = 20000 };
    enum { MIN_FOR_MULTIGRID = 10, SHARES_OF_MAX_ITER = 5 };
    const bool is_direct = is_factorisation(choice.pc) && !s->has_source && !s->matrix_free;
    if (is_direct)
        return FOR_LU;
    if (s->asked->solver.pc.kind == PRECOND_AUTO && (choice.pc == AMG || choice.pc == CPR || choice.pc == FIELDSPLIT))
        return MAX(MIN_FOR_MULTIGRID, MIN(FOR_MULTIGRID, s->asked->solver.krylov.max_iter / SHARES_OF_MAX_ITER));
    const bool can_factor = s->last_resort == LU || (s->last_resort && s->rows <= MAX_QUICKLY_FACTORED_ROWS);
    if (s->asked->solver.pc.kind != PRECOND_AUTO || (!can_factor && choice.method != GMRES))
        return LONG;
    return MAX(SHORT, MIN(MEDIUM, s->rows / ROWS_AN_ITERATION));
}

Options options_of_choice(const Options *asked, SolverChoice choice)
{
    Options options = *asked;
    options.solver.krylov.method = choice.method;
    options.solver.pc.kind = choice.pc;
    /* As a fallback, LU refuses only a zero pivot, and the residual judges the rest. */
    options.solver.pc.lu_tolerance = asked->solver.pc.kind == LU ? asked->dense_tolerance : 0;
    /* Overlap is not symmetric, which CG needs. To an ILU that is asked for by name, it adds a copy of the matrix and
     * a second exchange, for a gain that is small where the partition is good. */
    const bool has_ilu = precond_kind_has(choice.pc, PC_ILU);
    const bool may_overlap = has_ilu || choice.pc == FIELDSPLIT || choice.pc == SCHWARZ;
    if (options.solver.pc.overlap == OVERLAP_AUTO && may_overlap &&
        (choice.method == CG || (has_ilu && asked->solver.pc.kind != PRECOND_AUTO)))
        options.solver.pc.overlap = 0;
    if (choice.method == CG && choice.pc == FIELDSPLIT && options.solver.pc.fieldsplit.type == SPLIT_AUTO)
        options.solver.pc.fieldsplit.type = SPLIT_ADDITIVE;
    return options;
}
