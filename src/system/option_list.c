#include "src/system/option_list.h"

#include "kernels/multigrid.h"

#define NUMBER(name, type, field, text, low, high, help)                                                               \
    {                                                                                                                  \
        name, type, offsetof(Options, field), text, low, high, NULL, help                                              \
    }
#define CHOICE(name, field, text, choices, help)                                                                       \
    {                                                                                                                  \
        name, OPTION_CHOICE, offsetof(Options, field), text, 0, 0, choices, help                                       \
    }
#define FLAG(name, field, help)                                                                                        \
    {                                                                                                                  \
        name, OPTION_BOOL, offsetof(Options, field), "false", 0, 0, NULL, help                                         \
    }

const Option option_table[] = {
    CHOICE("method", solver.krylov.method, "auto", METHOD_CHOICES,
           "The Krylov method, or `lu` for a factorisation with refinement. `auto` chooses from the matrix, and falls "
           "back on others."),
    CHOICE("pc", solver.pc.kind, "auto", PRECOND_CHOICES, "The preconditioner. `auto` likewise."),
    NUMBER("rtol", OPTION_REAL, solver.krylov.tolerance.rtol, "1e-8", 0, 1,
           "Stop once the norm of b - Ax is at most rtol times that of b, and at most 5 rtol times with each row "
           "divided by its norm."),
    NUMBER("atol", OPTION_REAL, solver.krylov.tolerance.atol, "0", 0, 1e300,
           "Raises rtol to atol over the norm of b, if that is larger."),
    CHOICE("relative_to", relative_to, "rhs", "rhs|initial",
           "With `initial`, the residual of the guess takes the place of b in the tolerances and the report, where it "
           "is smaller."),
    CHOICE("norm", norm, "2", "2|1",
           "The norm of b - Ax and of b, in the tolerances and the report of a sparse solve."),
    NUMBER("min_iter", OPTION_INT, min_iter, "0", 0, 1e9,
           "Do this many iterations even if the tolerance is met, unless x is exact to rounding."),
    NUMBER("max_iter", OPTION_INT, solver.krylov.max_iter, "10000", 0, 1e9,
           "Give up after this many iterations, over all that `auto` tries."),
    NUMBER("deadline", OPTION_REAL, deadline, "0", 0, 1e9,
           "Fail a solve that has not ended this many seconds after it reached the daemon, its wait in the queue "
           "included. 0 means never."),
    {"restart", OPTION_INT, offsetof(Options, solver.krylov.restart), "auto", 1, 1000, "auto",
     "Iterations between the restarts of GMRES and FGMRES. `auto` is 30, and up to 120 for a root `fieldsplit`."},
    {"batch", OPTION_INT, offsetof(Options, batch), "auto", 1, MAX_BATCH, "auto",
     "The most right-hand sides that are solved together. `auto` is 16 where that pays."},
    {"check_interval", OPTION_INT, offsetof(Options, solver.krylov.check_interval), "auto", 1, MAX_CHECK_INTERVAL,
     "auto",
     "The most iterations between two synchronisations with the host. A solve still stops at the same one. `auto` "
     "is 16 through NCCL or RCCL, and otherwise 1."},
    FLAG("transpose", transpose, "Solve with the transposed matrix."),
    FLAG("preonly", preonly,
         "Return the preconditioner times b, for a method of your own. It never counts as converged."),
    FLAG("history", history, "Report the residual after each iteration."),
    FLAG("view", view, "Report the tree of solvers that ran, with sizes and times. The timing slows a GPU's solve."),
    FLAG("needs_rhs", needs_rhs,
         "For a kept matrix: `krylovctl submit` must be given b. The tool sets it if the matrix's file holds one."),
    CHOICE("kernels", solver.pc.kernels, "native", "native|vendor",
           "On a GPU: our own product and ILU kernels, or those of hipSPARSE or cuSPARSE."),
    CHOICE("pc.update", update, "rebuild", "rebuild|keep|auto",
           "After new values: set the preconditioner up again, keep it, or keep it until the iterations grow."),
    CHOICE("pc.precision", solver.pc.precision, "auto", "auto|fp64|fp32",
           "How factors and inverse blocks are stored; arithmetic is always in fp64. `auto` is `fp64`, but `fp32` "
           "for the levels of multigrid."),
    NUMBER("chebyshev.degree", OPTION_INT, solver.pc.degree, "3", 1, 100,
           "The steps of `chebyshev`; each but the first takes an SpMV. An odd number keeps it definite."),
    CHOICE("ilu.schedule", solver.pc.schedule, "auto", "auto|levels|dataflow",
           "On a GPU: many short launches, or one in which thread blocks wait. `auto` is `dataflow` on "
           "NVIDIA and `levels` on AMD."),
    NUMBER("ilu.patience", OPTION_INT, solver.pc.patience, "2000000", 0, 2e7,
           "The spin-wait limit: how often a dataflow kernel polls for one result, about once a microsecond, before "
           "the solve goes on with "
           "`levels`."),
    NUMBER("ilu.relaxation", OPTION_REAL, solver.pc.relaxation, "1", 1e-3, 2,
           "Multiplies the result of each ILU solve."),
    {"ilu.overlap", OPTION_INT, offsetof(Options, solver.pc.overlap), "auto", 0, 100, "auto",
     "The layers of other ranks' rows that each rank factors with its own. `auto` is 0 for CG, with a null space, and "
     "for an ILU that `pc` names, and otherwise up to 3."},
    NUMBER("ilu.fill", OPTION_INT, solver.pc.fill, "0", 0, 100,
           "The k of ILU(k), for `bilu0`, `subdomain-ilu` and `chow-patel`: the highest level of fill that the factors "
           "keep."),
    NUMBER("ilu.sweeps", OPTION_INT, solver.pc.sweeps, "5", 1, 1000, "The sweeps of `chow-patel`."),
    NUMBER("ilu.subdomain_rows", OPTION_INT, solver.pc.subdomain_rows, "8192", 1, 1e9,
           "The most block rows in a sub-domain of `subdomain-ilu`."),
    {"amg.threshold", OPTION_REAL, offsetof(Options, solver.pc.amg.threshold), "auto", 0, 1, "auto",
     "A coupling is strong if it is at least this share of the largest in its row. `auto` is 0.3; for smoothed "
     "aggregation 0.45, and 0.6 on coarse levels."},
    CHOICE("amg.coarsening", solver.pc.amg.coarsening, "auto", "auto|standard|aggressive|aggregation",
           "`aggressive` keeps about a third as many points of the finest level: less set-up and memory, and more but "
           "cheaper iterations. `aggregation` is smoothed aggregation. `auto` takes that if there is a near null "
           "space, and else `aggressive` for large scalar problems that couple in three dimensions."),
    NUMBER("amg.weights", OPTION_INT, solver.pc.amg.weights, "4", 1, MAX_WEIGHTS,
           "The most nonzeros in a row of the interpolation P."),
    {"amg.sweeps", OPTION_INT, offsetof(Options, solver.pc.amg.sweeps), "auto", 1, MAX_AMG_SWEEPS, "auto",
     "The degree of the Chebyshev smoother, before and after each coarse correction; 1 is weighted l1-Jacobi. `auto` "
     "is 1, and 2 for smoothed aggregation and within CPR or a field split."},
    CHOICE("amg.structure", solver.pc.amg.structure, "auto", "auto|keep|rebuild",
           "For new values: keep the levels and refresh their numbers, or choose them again. `auto` keeps them until "
           "the strong couplings move."),
    NUMBER("amg.coarse_rows", OPTION_INT, solver.pc.amg.coarse_rows, "96", MAX_COARSE_ROWS, 1e9,
           "Coarsening ends at this many rows. Above 96, `amg.coarse` solves that level."),
    {"amg.rank_rows", OPTION_INT, offsetof(Options, solver.pc.amg.rank_rows), "auto", 1, 1e9, "auto",
     "A coarse level is agglomerated on fewer ranks until each has this many rows. `auto` is 50,000 on GPUs and 1,000 "
     "on CPUs."},
    {"cpr.pressure_index", OPTION_INT, offsetof(Options, solver.pc.cpr.pressure_index), "auto", 0, MAX_CPR_BLOCK - 1,
     "auto", "Which unknown of a block is the pressure, counted from 0. `auto` finds it from the couplings."},
    CHOICE("fieldsplit.type", solver.pc.fieldsplit.type, "auto", "auto|additive|multiplicative|schur",
           "How the fields' solvers are combined. `auto` is `additive` for CG, `schur` for two fields or with zeros on "
           "the diagonal, and otherwise `multiplicative`."),
    CHOICE("fieldsplit.fields", solver.pc.fieldsplit.fields, "auto", "auto|components|diagonal",
           "The fields: the unknowns of a block, or the two parts of a saddle point's diagonal. `auto` prefers the "
           "labels that you gave."),
    CHOICE("fieldsplit.form", solver.pc.fieldsplit.form, "upper", "upper|lower|diagonal|full",
           "Which factors of the Schur factorisation are applied. `full` solves with A twice."),
    CHOICE("fieldsplit.schur", solver.pc.fieldsplit.schur, "auto", "auto|product|product-diagonal|block",
           "S is D - C inv(diag A) B, or D less only that product's diagonal, or the block D itself. `auto` is "
           "`product-diagonal` if A is like diffusion, and otherwise `product`."),
    {"schwarz.overlap", OPTION_INT, offsetof(Options, solver.pc.schwarz_overlap), "auto", 0, 100, "auto",
     "The layers of other ranks' rows in each rank's subdomain. `auto` is 0 for CG and with a null space, and "
     "otherwise up to 3."},
    CHOICE("direct.ranks", solver.pc.direct_ranks, "auto", "auto|1|all",
           "Which of the matrix's ranks factor it. `auto` is `all` from 3e10 flops on. Only 1 gives the same bits each "
           "time."),
    {"ranks", OPTION_INT, offsetof(Options, ranks), "auto", 1, 1e6, "auto|all",
     "Fixed at upload: how many ranks hold the matrix. `auto` leaves out those that would make it slower."},
    CHOICE("partition", partition, "auto", "auto|graph|rows",
           "Fixed at upload: cut the weakest couplings, or give each rank consecutive rows. `auto` takes rows unless "
           "they cut much."),
    CHOICE("device", device, "auto", "auto|gpu|cpu", "Fixed at upload: where the matrix lives."),
    {"dense.home", OPTION_INT, offsetof(Options, dense_home), "auto", 0, 1e6, "auto",
     "Fixed at upload: the rank that holds a dense matrix, or the first that does. `auto` takes the emptiest, and "
     "splits a tall matrix over all."},
    NUMBER("dense.tolerance", OPTION_REAL, dense_tolerance, "1", 0, 1e16,
           "A dense matrix is refused if this many times its rounding errors could make it singular. With 0, only an "
           "exact zero pivot counts."),
    {0},
};

_Static_assert(sizeof option_table / sizeof *option_table - 1 <= 8 * sizeof(OptionSet), "each row needs a bit");
