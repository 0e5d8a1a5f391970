#include "clients/petsc/pc_options.h"

#include "clients/petsc/deferred_pc.h"

#include <petsc/private/pcimpl.h>

/* The multiplicative type is PETSc's default, so it leaves the choice to the daemon. */
static PetscErrorCode split_options(PC pc, PC chosen, const char **options)
{
    PetscFunctionBegin;
    PCCompositeType type;
    PetscCall(PCFieldSplitGetType(chosen, &type));
    *options = type == PC_COMPOSITE_ADDITIVE ? "pc=fieldsplit fieldsplit.type=additive" : "pc=fieldsplit";
    if (type != PC_COMPOSITE_SCHUR)
        PetscFunctionReturn(0);
    PCFieldSplitSchurPreType source;
    Mat given;
    PetscCall(PCFieldSplitGetSchurPre(chosen, &source, &given));
    *options = source == PC_FIELDSPLIT_SCHUR_PRE_A11 && pc->pmat != pc->mat
                   ? "pc=fieldsplit fieldsplit.type=schur fieldsplit.schur=block"
                   : "pc=fieldsplit fieldsplit.type=schur";
    PetscFunctionReturn(0);
}

/* hypre also has ILU, sparse approximate inverses and solvers for Maxwell's equations. */
static PetscErrorCode hypre_options(PC chosen, const char **options)
{
    PetscFunctionBegin;
    const char *type = NULL;
    PetscTryMethod(chosen, "PCHYPREGetType_C", (PC, const char **), (chosen, &type));
    *options = !type || !strcmp(type, "boomeramg") ? "pc=amg" : "pc=auto";
    PetscFunctionReturn(0);
}

PetscErrorCode pc_options(PC pc, PetscBool has_direct, const char **options)
{
    static const char *const matches[][2] = {
        {PCNONE, "pc=none"}, {PCJACOBI, "pc=jacobi"},   {PCPBJACOBI, "pc=vpbjacobi"}, {PCVPBJACOBI, "pc=vpbjacobi"},
        {PCLU, "pc=direct"}, {PCCHOLESKY, "pc=direct"}, {PCGAMG, "pc=amg"},           {PCML, "pc=amg"}};
    PetscFunctionBegin;
    PC chosen;
    PetscCall(pc_as_chosen(pc, &chosen));
    const char *type = chosen->hdr.type_name ? chosen->hdr.type_name : "";
    *options = "pc=auto";
    for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(matches); i++)
        if (!strcmp(type, matches[i][0]) && (has_direct || strcmp(matches[i][1], "pc=direct") != 0))
            *options = matches[i][1];
    PetscBool is_nest;
    PetscCall(PetscObjectTypeCompare((PetscObject)pc->pmat, MATNEST, &is_nest));
    if (is_nest && !strcmp(type, PCNONE)) /* PETSc's default there */
        *options = "pc=auto";
    if (!strcmp(type, PCFIELDSPLIT))
        PetscCall(split_options(pc, chosen, options));
    if (!strcmp(type, PCHYPRE))
        PetscCall(hypre_options(chosen, options));
    PetscFunctionReturn(0);
}
