/* Making specs, and putting them into words. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "check/internal.h"

const char *name_of(rms_role r) { return r == SCRATCH ? "scratch" : rms_roles[r].field.name; }

spec forward_spec(rms_dtype dtype, int64_t rows, int64_t width) {
    return (spec){.outer = {1, 1, rows},
                  .width = width,
                  .dtypes = {[RMS_X] = dtype, [RMS_WEIGHT] = dtype, [RMS_Y] = dtype},
                  .options[RMS_EPS] = RMS_DEFAULT_EPS};
}

spec backward_spec(rms_dtype dtype, int64_t rows, int64_t width) {
    spec s = forward_spec(dtype, rows, width);
    s.dtypes[RMS_Y] = RMS_DTYPE_NONE;
    s.dtypes[RMS_DY] = s.dtypes[RMS_DX] = dtype;
    s.dtypes[RMS_DWEIGHT] = dtype == RMS_F64 ? RMS_F64 : RMS_F32;
    return s;
}

spec with_residual(spec s) {
    s.dtypes[RMS_RESIDUAL] = s.dtypes[RMS_SUM] = s.dtypes[RMS_Y];
    s.dtypes[RMS_DSUM] = s.dtypes[RMS_DX];
    return s;
}

spec with_gate(spec s, rms_gate_order order, rms_activation activation) {
    s.dtypes[RMS_GATE] = s.dtypes[RMS_X];
    s.dtypes[RMS_DGATE] = s.dtypes[RMS_DX];
    s.options[RMS_GATE_ORDER] = order;
    s.options[RMS_GATE_ACTIVATION] = activation;
    return s;
}

spec with_groups(spec s, int64_t groups) {
    s.options[RMS_GROUPS] = (double)groups;
    return s;
}

spec without_affine(spec s) {
    s.dtypes[RMS_WEIGHT] = s.dtypes[RMS_DWEIGHT] = RMS_DTYPE_NONE;
    return s;
}

spec plain_spec(spec s) {
    memset(s.over, 0, sizeof s.over);
    memset(s.arranged, 0, sizeof s.arranged);
    s.own_scratch = false;
    s.mode = DEFAULT_MODE;
    return s;
}

int64_t row_count(const spec *s) { return s->outer[0] * s->outer[1] * s->outer[2]; }

int64_t all_rows(const spec *s) { return s->all_rows ? s->all_rows : row_count(s); }

rms_direction direction_of(const spec *s) { return s->dtypes[RMS_Y] ? RMS_FORWARD : RMS_BACKWARD; }

bool is_one_row(rms_role r) { return r == SCRATCH || is_broadcast(r); }

int64_t rows_of(const spec *s, rms_role r) { return is_one_row(r) ? 1 : row_count(s); }

int64_t count_of(const spec *s, rms_role r) { return s->dtypes[r] ? rows_of(s, r) * s->width : 0; }

uint64_t features_of(const spec *s) {
    uint64_t features = 0, dtypes = 0;
    EACH_ROLE (r) {
        if (s->dtypes[r]) features |= rms_roles[r].feature;
        if (r != RMS_DWEIGHT || s->dtypes[r] == RMS_F64) dtypes |= rms_dtype_feature(s->dtypes[r]);
    }
    for (int o = 0; o < RMS_OPTIONS; o++)
        if (s->options[o] != 0) features |= rms_options[o].feature;
    return features | dtypes | (dtypes & (dtypes - 1) ? RMS_FEATURE_MIXED_DTYPES : 0);
}

uint64_t leading_features(const spec *s) {
    const uint64_t dtypes = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 | RMS_FEATURE_F64;
    return (features_of(s) & ~dtypes) | rms_dtype_feature(s->dtypes[RMS_X]);
}

uint32_t promises_needed(const spec *s) {
    return (s->fill >= EXTREME_X && s->fill <= NON_FINITE ? RMS_PROMISE_FULL_RANGE : 0) |
           (s->mode != DEFAULT_MODE ? RMS_PROMISE_SAME_BITS : 0);
}

bool has_f64(const spec *s) { return features_of(s) & RMS_FEATURE_F64; }

bool only_f64(const spec *s) {
    EACH_ROLE (r) {
        if (s->dtypes[r] && s->dtypes[r] != RMS_F64) return false;
    }
    return true;
}

/* Only what a case has goes in, so a later role or option leaves its seed alone. */
static uint32_t seed_of(const spec *s) {
    const int64_t sizes[] = {s->outer[0], s->outer[1],   s->outer[2], s->width,
                             s->fill,     s->first_kind, s->mode};
    uint64_t hash = 0;
    for (int i = 0; i < LENGTH(sizes); i++) hash = mix_bits(hash + (uint64_t)sizes[i] + 1);
    EACH_ROLE (r) {
        if (s->dtypes[r])
            hash =
                mix_bits(hash + (r | s->over[r] << 5 | s->arranged[r] << 10 | s->dtypes[r] << 16));
    }
    for (int o = 0; o < RMS_OPTIONS; o++) {
        if (s->options[o] != 0)
            hash = mix_bits(hash + load_bits(s->options, RMS_F64, o) + (uint64_t)o);
    }
    return (uint32_t)hash;
}

void add_case(suite *all, spec s) {
    s.seed = seed_of(&s);
    s.place = all->count;
    s.in_total_only = all->in_total_only;
    s.own_scratch = mix_bits(s.seed) % 4 != 0;
    s.typical = s.fill == RANDOM && !s.title;
    if (all->specs) all->specs[all->count] = s;
    all->count++;
}

void add_phrase(char *text, size_t size, const char *format, ...) {
    char phrase[RMS_CASE_TEXT];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(phrase, sizeof phrase, format, arguments);
    va_end(arguments);
    const size_t used = strlen(text);
    if (*phrase) (void)snprintf(text + used, size - used, "%s%s", used ? ", " : "", phrase);
}

static void describe_layouts(const spec *s, char text[RMS_CASE_TEXT]) {
    static const char *const names[] = {
        [MISALIGNED] = "misaligned",
        [ODD_GAPS] = "odd gaps between rows",
        [ALIGNED_GAPS] = "aligned gaps between rows",
        [REVERSED] = "negative row stride",
        [SWAPPED] = "swapped axes",
        [HEADS] = "heads inside QKV",
        [SPREAD] = "inner stride 2",
        [FENCED] = "at the end of its memory",
        [FAR] = "rows 2^31 elements apart",
        [ONE_ROW] = "row stride 0",
        [ONE_ELEMENT] = "all strides 0",
    };
    rms_role last = RMS_NO_ROLE;
    int count = 0;
    EACH_ROLE (r) {
        if (!s->dtypes[r]) continue;
        if (s->over[r])
            add_phrase(text, RMS_CASE_TEXT, "%s over %s", name_of(r), name_of(s->over[r]));
        if (s->arranged[r] == PACKED) continue;
        last = r;
        count++;
    }
    if (count > 0) add_phrase(text, RMS_CASE_TEXT, "%s", names[s->arranged[last]]);
    if (count == 1) add_phrase(text, RMS_CASE_TEXT, "only in %s", name_of(last));
}

void describe(const spec *s, char text[RMS_CASE_TEXT]) {
    static const char *const fills[] = {"",           "zeros and outliers", "extreme x",
                                        "extreme dy", "NaN and infinity",   "subnormals"};
    static const char *const modes[] = {"", "rounding upward", "rounding downward",
                                        "rounding toward zero", "flushing to zero"};
    (void)snprintf(text, RMS_CASE_TEXT, "%s, rows %" PRId64 ", width %" PRId64,
                   s->dtypes[RMS_Y] ? "forward" : "backward", all_rows(s), s->width);
    EACH_ROLE (r) {
        if (!s->dtypes[r]) continue;
        add_phrase(text, RMS_CASE_TEXT, "%s %s", name_of(r), rms_dtype_name(s->dtypes[r]));
    }
    if (!s->dtypes[RMS_WEIGHT]) add_phrase(text, RMS_CASE_TEXT, "without affine");
    for (int o = 0; o < RMS_OPTIONS; o++) {
        const double value = s->options[o];
        const char *name = rms_options[o].field.name;
        const bool chooses =
            rms_options[o].type == RMS_AS_CHOICE && s->dtypes[rms_options[o].needs];
        if (value == (o == RMS_EPS ? RMS_DEFAULT_EPS : 0) && !chooses) continue;
        if (chooses) {
            add_phrase(text, RMS_CASE_TEXT, "%s %s", name, rms_options[o].choices[(int)value]);
        } else if (rms_options[o].type == RMS_AS_DTYPE) {
            add_phrase(text, RMS_CASE_TEXT, "%s %s", name, rms_dtype_name((rms_dtype)value));
        } else {
            add_phrase(text, RMS_CASE_TEXT, rms_options[o].type == RMS_AS_BOOL ? "%s" : "%s %g",
                       name, value);
        }
    }
    describe_layouts(s, text);
    add_phrase(text, RMS_CASE_TEXT, "%s", fills[s->fill]);
    add_phrase(text, RMS_CASE_TEXT, "%s", modes[s->mode]);
}

void set_fault(fault *f, fault_kind kind, const char *format, ...) {
    if (f->kind) return;
    f->kind = kind;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(f->detail, sizeof f->detail, format, arguments);
    va_end(arguments);
}
