/* The flags of `rmsnorm bench`, which say what to time.
 *
 * Every optional input and every option that needs a feature of the device has a flag, derived from
 * the tables of <rmsnorm/args.h>: those and the channel axis are the ones that change a kernel's
 * work. An input's flag takes no file, since the data are random. */
#ifndef CLI_OPTIONS_BENCH_FLAGS_H
#define CLI_OPTIONS_BENCH_FLAGS_H

#include <rmsnorm/args.h>

#include "cli/options/values.h"

enum { MAX_BENCH_CHOICES = 64 };

/* What the weight and the bias have a row for. */
typedef enum modulation_flag { MODULATE_NOTHING, MODULATE_SAMPLE, MODULATE_TOKEN } modulation_flag;

typedef struct bench_flags {
    rms_shape shapes[MAX_BENCH_CHOICES];
    rms_dtype dtypes[MAX_BENCH_CHOICES];
    int shape_count, dtype_count;
    bool times_direction[2]; /* by rms_direction; neither means each that the backend has */

    uint64_t operand_features; /* the calls have all the operands that these features allow */
    double options[RMS_OPTIONS];
    bool has_channel_axis; /* Every shape then has that axis. */
    modulation_flag modulation;
    rounding_flag rounding;
    rms_dtype weight_dtype; /* RMS_DTYPE_NONE for x's */
} bench_flags;

void add_bench_flags(flag_list *list);

/* Records one of those flags. `input` is a bench_flags that started as zeros. */
void record_bench_flag(void *input, const flag_info *flag, const char *text);

/* Fills in the default shapes and dtypes, and exits with a usage error if a shape does not fit. */
void finish_bench_flags(bench_flags *flags);

/* The call to time for one of the shapes, dtypes and directions, as time_call takes it. */
rms_args bench_call(const bench_flags *flags, rms_shape x, rms_dtype dtype,
                    rms_direction direction);

rms_shape bench_weight_shape(const bench_flags *flags, rms_shape x);

#endif
