/* Deals a call's rows to threads, and chooses how they use the cache. Neither changes a bit. */
#ifndef CPU_SCHEDULE_H
#define CPU_SCHEDULE_H

#include "machine.h"

void schedule_run(const machine *host, const rms_call *call);
int64_t schedule_scratch_size(const machine *host, const rms_call *call);

#endif
