/* The step of a strided copy or a fill. It always fits one launch. */
#ifndef CUDA_PLAN_COPY_H
#define CUDA_PLAN_COPY_H

#include "plan/step.h"

step rms_cuda_plan_copy(const rms_copy *copy);
/* This one ignores the copy's source. */
step rms_cuda_plan_fill(const rms_copy *copy, float value);

#endif
