#include "clients/petsc/deferred_pc.h"

#include <petsc/private/kspimpl.h>
#include <petsc/private/pcimpl.h>

static const char SAVED_KEY[] = "krylovd_saved_pc";

/* The PC as it was before pc_defer, or NULL. */
static PetscErrorCode find_saved(PC pc, PC *saved)
{
    PetscFunctionBegin;
    PetscContainer container;
    *saved = NULL;
    PetscCall(PetscObjectQuery((PetscObject)pc, SAVED_KEY, (PetscObject *)&container));
    if (container)
        PetscCall(PetscContainerGetPointer(container, (void **)saved));
    PetscFunctionReturn(0);
}

static PetscErrorCode restore(PC pc)
{
    PetscFunctionBegin;
    PC saved;
    PetscCall(find_saved(pc, &saved));
    PetscCheck(saved, PETSC_COMM_SELF, PETSC_ERR_PLIB, "krylovd has lost the program's PC");
    PetscCall(PetscFree(pc->hdr.type_name));
    PetscCall(PetscFunctionListDestroy(&pc->hdr.qlist));
    pc->hdr.type_name = saved->hdr.type_name;
    pc->hdr.qlist = saved->hdr.qlist;
    *pc->ops = *saved->ops;
    pc->setupcalled = saved->setupcalled;
    pc->failedreason = saved->failedreason;
    PetscCall(PetscFree(saved));
    PetscCall(PetscObjectCompose((PetscObject)pc, SAVED_KEY, NULL));
    PetscFunctionReturn(0);
}

/* The empty set-up has recorded the matrix as seen. Setting the operators anew undoes that. */
static PetscErrorCode build(PC pc)
{
    PetscFunctionBegin;
    Mat mat = pc->mat, pc_mat = pc->pmat;
    PetscCall(restore(pc));
    PetscCall(PetscObjectReference((PetscObject)mat));
    PetscCall(PetscObjectReference((PetscObject)pc_mat));
    PetscCall(PCSetOperators(pc, NULL, NULL));
    PetscCall(PCSetOperators(pc, mat, pc_mat));
    PetscCall(MatDestroy(&mat));
    PetscCall(MatDestroy(&pc_mat));
    PetscCall(PCSetUp(pc));
    PetscCall(PCSetUpOnBlocks(pc));
    PetscFunctionReturn(0);
}

static PetscErrorCode build_and_call(PetscErrorCode (*call)(PC, Vec, Vec), PC pc, Vec x, Vec y)
{
    PetscFunctionBegin;
    PetscCall(build(pc));
    PetscCall(call(pc, x, y));
    PetscFunctionReturn(0);
}

static PetscErrorCode apply(PC pc, Vec x, Vec y) { return build_and_call(PCApply, pc, x, y); }

static PetscErrorCode apply_transpose(PC pc, Vec x, Vec y) { return build_and_call(PCApplyTranspose, pc, x, y); }

static PetscErrorCode apply_symmetric_left(PC pc, Vec x, Vec y)
{
    return build_and_call(PCApplySymmetricLeft, pc, x, y);
}

static PetscErrorCode apply_symmetric_right(PC pc, Vec x, Vec y)
{
    return build_and_call(PCApplySymmetricRight, pc, x, y);
}

/* A PC such as Eisenstat's transforms the system, which must happen before a solve that will apply it. */
static PetscErrorCode pre_solve(PC pc, KSP ksp, Vec b, Vec x)
{
    PetscFunctionBegin;
    PetscBool remote;
    PetscCall(PetscObjectTypeCompare((PetscObject)ksp, KRYLOVD_TYPE, &remote));
    if (!remote || ksp->guess_knoll) {
        PetscCall(build(pc));
        PetscTryTypeMethod(pc, presolve, ksp, b, x);
    }
    PetscFunctionReturn(0);
}

static PetscErrorCode reset(PC pc)
{
    PetscFunctionBegin;
    PetscCall(restore(pc));
    PetscTryTypeMethod(pc, reset);
    PetscFunctionReturn(0);
}

static PetscErrorCode destroy(PC pc)
{
    PetscFunctionBegin;
    PetscCall(restore(pc));
    PetscTryTypeMethod(pc, destroy);
    PetscFunctionReturn(0);
}

PetscErrorCode pc_defer(PC pc)
{
    PetscFunctionBegin;
    PetscBool own_code, is_split;
    PetscCall(PetscObjectTypeCompareAny((PetscObject)pc, &own_code, PCSHELL, PCPYTHON, ""));
    if (own_code || (pc->hdr.type_name && !pc->ops->setup))
        PetscFunctionReturn(0);
    PetscCall(PetscObjectTypeCompare((PetscObject)pc, PCFIELDSPLIT, &is_split));
    if (is_split)
        PetscCall(PCSetUp(pc));

    PC saved;
    PetscContainer container;
    PetscCall(PetscNew(&saved));
    *saved = *pc;
    PetscCall(PetscContainerCreate(PETSC_COMM_SELF, &container));
    PetscCall(PetscContainerSetPointer(container, saved));
    PetscCall(PetscObjectCompose((PetscObject)pc, SAVED_KEY, (PetscObject)container));
    PetscCall(PetscContainerDestroy(&container));

    /* The type's own functions, such as PCBJacobiGetSubKSP, would take it for built. */
    pc->hdr.qlist = NULL;
    if (is_split)
        PetscCall(PetscFunctionListDuplicate(saved->hdr.qlist, &pc->hdr.qlist));
    PetscCall(PetscStrallocpy(KRYLOVD_TYPE, &pc->hdr.type_name));
    *pc->ops = (struct _PCOps){.apply = apply,
                               .applytranspose = apply_transpose,
                               .applysymmetricleft = apply_symmetric_left,
                               .applysymmetricright = apply_symmetric_right,
                               .presolve = saved->ops->presolve ? pre_solve : NULL,
                               .reset = reset,
                               .destroy = destroy};
    pc->failedreason = PC_NOERROR;
    PetscFunctionReturn(0);
}

PetscErrorCode pc_as_chosen(PC pc, PC *chosen)
{
    PetscFunctionBegin;
    PC saved;
    PetscCall(find_saved(pc, &saved));
    *chosen = saved ? saved : pc;
    PetscFunctionReturn(0);
}
