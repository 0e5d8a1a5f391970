#ifndef SYSTEM_VIEW_H
#define SYSTEM_VIEW_H

#include "src/precond/precond.h"
#include "src/system/report.h"

/* Collective. Writes report->view: a line for the method, and one for each preconditioner of the tree. */
void report_view(SolveReport *report, const Precond *pc, const char *method);

#endif
