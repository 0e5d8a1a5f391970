/* Preloaded, it alters the first number of each solution and leaves the report as it is. */
#include <dlfcn.h>
#include <krylovd.h>

kd_status kd_solve_with(kd_matrix *matrix, const kd_solve_desc *desc, const char *options, kd_report **report)
{
    kd_status (*solve)(kd_matrix *, const kd_solve_desc *, const char *, kd_report **) =
        dlsym(RTLD_NEXT, "kd_solve_with");
    const kd_status status = solve(matrix, desc, options, report);
    *(double *)desc->x *= 1.001;
    return status;
}
