/* Decides which channels-first calls the kernels take as they are, and how large their panels are.
 * kernels/pixels/panel.h defines the words. */
#ifndef CUDA_PLAN_PIXELS_H
#define CUDA_PLAN_PIXELS_H

#include "kernels/pixels/panel.h"
#include "plan/gpu_limits.h"

/* The core packs the operands of a call for which this is false. */
bool rms_cuda_takes_pixels(const gpu_limits *limits, const rms_call *call);

/* For a call that is taken. */
int32_t rms_cuda_panel_pixels(const gpu_limits *limits, const rms_call *call);

#endif
