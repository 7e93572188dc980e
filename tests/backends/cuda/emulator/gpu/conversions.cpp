#include "gpu/conversions.h"

#include <rmsnorm/scalar.h>

float2 unpack_f16(uint32_t word) {
    return {static_cast<float>(rms_decode(word & 0xffff, RMS_F16)),
            static_cast<float>(rms_decode(word >> 16, RMS_F16))};
}

uint32_t pack_f16(float low, float high) {
    return rms_encode(low, RMS_F16) | rms_encode(high, RMS_F16) << 16;
}

uint32_t pack_bf16(float low, float high) {
    return rms_encode(low, RMS_BF16) | rms_encode(high, RMS_BF16) << 16;
}
