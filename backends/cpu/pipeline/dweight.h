/* Joins the stacks of partial rows that the shares have left, and writes dweight and dbias. It
 * carries on with the tree of ../partial_stack.h, so the bits do not depend on how the blocks were
 * divided. */
#ifndef CPU_PIPELINE_DWEIGHT_H
#define CPU_PIPELINE_DWEIGHT_H

#include "../plan/plan.h"

/* Each share writes some of the columns. None may start until all rows of the call are done. */
void finish_dweight(const cpu_plan *plan, int share_index);

#endif
