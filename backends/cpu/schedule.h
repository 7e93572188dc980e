/* Cuts a call into runs of rows and deals them to threads. The cut never changes a bit. */
#ifndef CPU_SCHEDULE_H
#define CPU_SCHEDULE_H

#include "machine.h"

void schedule_forward(const machine *host, const rms_call *call);
void schedule_backward(const machine *host, const rms_call *call);
int64_t schedule_scratch_size(const machine *host, const rms_call *call);

#endif
