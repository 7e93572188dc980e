/* How much of a recipe the compiler sees as constant. The one kernel is compiled in three ways:
 *
 *   plain     one dtype for every operand, a weight, and no option
 *   prepared  one dtype for the rows, any weight made into an f32 scale ahead, options as data
 *   general   dtypes and options all as data */
#ifndef CPU_RECIPES_H
#define CPU_RECIPES_H

#include "passes.h"

INLINE rms_dtype in_registers(rms_dtype dtype) { return dtype == RMS_BF16 ? BF16_PAIRED : dtype; }

/* Each of these restates, as constants, what is known of a recipe of its kind. */

INLINE recipe as_general(recipe how, rms_direction direction) {
    format *f = &how.format;
    if (direction == RMS_BACKWARD) {
        if (!f->dy) __builtin_unreachable();
        f->addends[0] = f->addends[1] = RMS_DTYPE_NONE;
    } else {
        f->dy = f->dsum = RMS_DTYPE_NONE;
    }
    how.prepared = how.widens = how.downwards = false;
    return how;
}

INLINE recipe as_prepared(recipe how, rms_dtype dtype, rms_direction direction) {
    const bool downwards = how.downwards && dtype == RMS_F32;
    how = as_general(how, direction);
    how.downwards = downwards;
    format *f = &how.format;
    f->x = f->out = dtype;
    f->addends[0] = f->addends[1] = if_present(f->addends[0], dtype);
    f->dy = if_present(direction == RMS_BACKWARD, dtype);
    f->dsum = if_present(f->dsum, dtype);
    f->early_rounding = if_present(f->early_rounding && dtype != RMS_F32, dtype);
    how.prepared = true;
    how.widens = dtype == RMS_F16;
    return how;
}

INLINE recipe as_plain(recipe how, rms_dtype dtype, rms_direction direction) {
    const bool backward = direction == RMS_BACKWARD;
    how.format = (format){.x = dtype,
                          .weight = dtype,
                          .dy = if_present(backward, dtype),
                          .out = dtype,
                          .dweight = backward};
    how.prepared = how.widens = false;
    how.downwards &= dtype == RMS_F32; /* 16 bits wait for arithmetic, not for stores */
    return how;
}

typedef void (*pass_function)(pass *p);

/* Indexed by direction. */
typedef struct passes {
    pass_function plain[2], prepared[2];
} passes;

#define DEFINE_PASS(name, kind, dtype, direction)                                                  \
    static void name(pass *p) { run_pass(p, kind(p->how, dtype, direction)); }

#define DEFINE_PASSES(name, dtype)                                                                 \
    DEFINE_PASS(name##_plain_forward, as_plain, dtype, RMS_FORWARD)                                \
    DEFINE_PASS(name##_plain_backward, as_plain, dtype, RMS_BACKWARD)                              \
    DEFINE_PASS(name##_prepared_forward, as_prepared, dtype, RMS_FORWARD)                          \
    DEFINE_PASS(name##_prepared_backward, as_prepared, dtype, RMS_BACKWARD)                        \
    static const passes name##_passes = {{name##_plain_forward, name##_plain_backward},            \
                                         {name##_prepared_forward, name##_prepared_backward}}

DEFINE_PASSES(f32, RMS_F32);
DEFINE_PASSES(f16, RMS_F16);
DEFINE_PASSES(bf16, BF16_PAIRED);

static void general_forward(pass *p) { run_pass(p, as_general(p->how, RMS_FORWARD)); }
static void general_backward(pass *p) { run_pass(p, as_general(p->how, RMS_BACKWARD)); }

INLINE const passes *passes_for(rms_dtype dtype) {
    return dtype == RMS_F32 ? &f32_passes : dtype == RMS_F16 ? &f16_passes : &bf16_passes;
}

#endif
