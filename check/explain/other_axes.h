/* An engine may normalize other dimensions of x than the call states, as one does that takes images
 * with their channels first. A theory cannot say that, since it decides which elements are read as
 * a row. So each other choice of axes is judged as a problem of its own. */
#ifndef CHECK_EXPLAIN_OTHER_AXES_H
#define CHECK_EXPLAIN_OTHER_AXES_H

#include "check/explain/summary.h"

/* `summary` is that of the stated call, for which `problem` was opened. If it has failed with no
 * cause, and other axes give its results, then this replaces its cause, its advice and its call. */
rms_status try_other_axes(const norm_call *stated, const explain_problem *problem,
                          call_summary *summary);

#endif
