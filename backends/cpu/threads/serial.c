/* team.h for a build without OpenMP, in which the calling thread always works alone. */
#include "team.h"

int team_size(void) { return 1; }

bool team_try_run(const parallel_task *task) {
    (void)task;
    return false;
}
