/* The conversions of hardware.cuh. They are out of line, which makes the kernels quicker
 * to build. */
#ifndef EMULATOR_GPU_CONVERSIONS_H
#define EMULATOR_GPU_CONVERSIONS_H

#include <stdint.h>

struct float2 {
    float x, y;
};

/* Two 16-bit values share a word, the first in its low half. */
float2 unpack_f16(uint32_t word);
uint32_t pack_f16(float low, float high);
uint32_t pack_bf16(float low, float high);

#endif
