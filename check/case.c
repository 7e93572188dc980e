/* Making specs, and putting them into words. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"

const char *const role_names[ROLES] = {
    "", "x", "weight", "residual", "dy", "dsum", "y", "sum", "dx", "dweight", "scratch",
};

spec forward_spec(rms_dtype dtype, int64_t rows, int64_t width) {
    return (spec){.outer = {1, 1, rows},
                  .width = width,
                  .dtypes = {[X] = dtype, [WEIGHT] = dtype, [Y] = dtype},
                  .eps = RMS_DEFAULT_EPS};
}

spec backward_spec(rms_dtype dtype, int64_t rows, int64_t width) {
    spec s = forward_spec(dtype, rows, width);
    s.dtypes[Y] = RMS_DTYPE_NONE;
    s.dtypes[DY] = s.dtypes[DX] = dtype;
    s.dtypes[DWEIGHT] = dtype == RMS_F64 ? RMS_F64 : RMS_F32;
    return s;
}

spec with_residual(spec s) {
    s.dtypes[RESIDUAL] = s.dtypes[SUM] = s.dtypes[Y];
    s.dtypes[DSUM] = s.dtypes[DX];
    return s;
}

spec without_affine(spec s) {
    s.dtypes[WEIGHT] = s.dtypes[DWEIGHT] = RMS_DTYPE_NONE;
    return s;
}

spec plain_spec(spec s) {
    memset(s.over, 0, sizeof s.over);
    memset(s.layouts, 0, sizeof s.layouts);
    s.own_scratch = false;
    s.mode = DEFAULT_MODE;
    return s;
}

int64_t row_count(const spec *s) { return s->outer[0] * s->outer[1] * s->outer[2]; }

int64_t all_rows(const spec *s) { return s->all_rows ? s->all_rows : row_count(s); }

bool is_one_row(role r) { return r == WEIGHT || r == DWEIGHT || r == SCRATCH; }

int64_t rows_of(const spec *s, role r) { return is_one_row(r) ? 1 : row_count(s); }

int64_t count_of(const spec *s, role r) { return s->dtypes[r] ? rows_of(s, r) * s->width : 0; }

bool has_f64(const spec *s) {
    for (role r = X; r <= DWEIGHT; r++) {
        if (s->dtypes[r] == RMS_F64) return true;
    }
    return false;
}

bool only_f64(const spec *s) {
    for (role r = X; r <= DWEIGHT; r++) {
        if (s->dtypes[r] && s->dtypes[r] != RMS_F64) return false;
    }
    return true;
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
    role last = NO_ROLE;
    int count = 0;
    for (role r = X; r <= DWEIGHT; r++) {
        if (!s->dtypes[r]) continue;
        if (s->over[r])
            add_phrase(text, RMS_CASE_TEXT, "%s over %s", role_names[r], role_names[s->over[r]]);
        if (s->layouts[r] == PACKED) continue;
        last = r;
        count++;
    }
    if (count > 0) add_phrase(text, RMS_CASE_TEXT, "%s", names[s->layouts[last]]);
    if (count == 1) add_phrase(text, RMS_CASE_TEXT, "only in %s", role_names[last]);
}

void describe(const spec *s, char text[RMS_CASE_TEXT]) {
    static const char *const fills[] = {"", "zeros and outliers", "extreme x", "extreme dy",
                                        "NaN and infinity"};
    static const char *const modes[] = {"", "rounding upward", "rounding downward",
                                        "rounding toward zero", "flushing to zero"};
    (void)snprintf(text, RMS_CASE_TEXT, "%s, rows %" PRId64 ", width %" PRId64,
                   s->dtypes[Y] ? "forward" : "backward", all_rows(s), s->width);
    for (role r = X; r <= DWEIGHT; r++) {
        if (!s->dtypes[r]) continue;
        add_phrase(text, RMS_CASE_TEXT, "%s %s", role_names[r], rms_dtype_name(s->dtypes[r]));
    }
    if (!s->dtypes[WEIGHT]) add_phrase(text, RMS_CASE_TEXT, "without affine");
    if (s->eps != RMS_DEFAULT_EPS) add_phrase(text, RMS_CASE_TEXT, "eps %g", s->eps);
    if (s->weight_offset != 0) add_phrase(text, RMS_CASE_TEXT, "offset %g", s->weight_offset);
    if (s->early_rounding)
        add_phrase(text, RMS_CASE_TEXT, "early rounding to %s", rms_dtype_name(s->early_rounding));
    if (s->accumulate) add_phrase(text, RMS_CASE_TEXT, "accumulate");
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

element_name name_element(role r, int64_t row, int64_t column) {
    element_name name;
    if (is_one_row(r)) {
        (void)snprintf(name.text, sizeof name.text, "%s[%" PRId64 "]", role_names[r], column);
    } else {
        (void)snprintf(name.text, sizeof name.text, "%s[%" PRId64 ", %" PRId64 "]", role_names[r],
                       row, column);
    }
    return name;
}
