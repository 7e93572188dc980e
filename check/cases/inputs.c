/* The values of a case. They come from integer arithmetic and exact scaling by powers of two, so
 * every machine draws the same bits. */
#include <math.h>

#include "check/internal.h"

/* One row of x and its gradients, as exponents. They are for f32, and stretch to each dtype. */
typedef struct row_kind {
    int x, dy;
    int x_fade, dy_fade; /* each element shrinks by a random power of two, up to this one */
    bool opposed;        /* x is positive and dy negative, so a sum of zeros may be -0 */
} row_kind;

enum { ZERO = -2000 };

static const row_kind sparse_rows[] = {
    {.x = ZERO},
    {.dy = ZERO},
    {.x = ZERO, .dy = ZERO},
    {.dy = ZERO, .opposed = true},
    {.x = 12, .x_fade = 24},
    {.x = -12, .dy = 8, .dy_fade = 16},
};

/* Each test for a rescued row in docs/numerics.md: well past it, and close to it on both sides. */
static const row_kind extreme_x_rows[MOST_KINDS] = {
    {.x = 70},
    {.x = -80},
    {.x = 126},
    {.x = -135, .dy = -20},
    {.x = 100, .x_fade = 100},
    {.x_fade = 150},
    {.x = -49},
    {.x = -50},
    {.x = 63},
    {.x = 60},
};
static const row_kind extreme_dy_rows[MOST_KINDS] = {
    {.x = 40, .dy = 100},
    {.x = -40, .dy = -90},
    {.dy = 100},
    {.dy = -130},
    {.x = 100, .dy = 100},
    {.x_fade = 150, .dy_fade = 150},
    {.dy = 73},
    {.dy = 71, .opposed = true},
    {.x = -8, .dy = -88},
    {.x = -80, .dy = -60},
};

rms_status allocate_array(const spec *s, rms_role r, arrays *into) {
    into->of[r] = rms_allocate((size_t)count_of(s, r) + 1, (size_t)rms_dtype_size(s->dtypes[r]));
    return into->of[r] ? RMS_OK : RMS_ERROR_MEMORY;
}

void free_arrays(arrays *all) {
    for (rms_role r = RMS_X; r <= SCRATCH; r++) rms_free(all->of[r]);
    *all = (arrays){0};
}

/* Even rows are special and odd ones ordinary, so that a kernel meets both side by side. */
static row_kind kind_of_row(const spec *s, int64_t row) {
    const int64_t turn = s->first_kind + row / 2;
    if (row % 2 == 0 && s->fill == SPARSE) return sparse_rows[turn % LENGTH(sparse_rows)];
    if (row % 2 == 0 && s->fill == EXTREME_X) return extreme_x_rows[turn % LENGTH(extreme_x_rows)];
    if (row % 2 == 0 && s->fill == EXTREME_DY)
        return extreme_dy_rows[turn % LENGTH(extreme_dy_rows)];
    const uint64_t random = mix_bits(((uint64_t)s->seed << 32) + (uint64_t)row);
    return (row_kind){.x = (int)(random % 13) - 8, .dy = (int)(random / 13 % 5) - 3};
}

/* Within the activations' bends, or so small that an extreme x stays in range. Beside rows with NaN
 * and infinity are some whose gates reach past both ends of the exponential. */
static row_kind kind_of_gate(const spec *s, int64_t row) {
    if (s->fill == NON_FINITE && row % 4 == 3) return (row_kind){.x = 6};
    if (s->fill == SPARSE && row % 4 == 3) return (row_kind){.x = ZERO};
    return (row_kind){.x = s->fill == EXTREME_X || s->fill == EXTREME_DY
                               ? -1
                               : (int)(mix_bits(s->seed + (uint64_t)row) % 5) - 1};
}

static int stretch(const spec *s, rms_dtype dtype, int exponent) {
    if (!(promises_needed(s) & RMS_PROMISE_FULL_RANGE) || exponent == ZERO) return exponent;
    if (dtype == RMS_F16) return exponent < 0 ? exponent / 6 : exponent / 9;
    return only_f64(s) ? exponent * 15 / 2 : exponent;
}

static void draw_row(const spec *s, rms_role r, int64_t row, void *values) {
    const rms_dtype dtype = s->dtypes[r];
    const row_kind kind = is_one_row(r)   ? (row_kind){0}
                          : r == RMS_GATE ? kind_of_gate(s, row)
                                          : kind_of_row(s, row);
    const bool gradient = r == RMS_DY || r == RMS_DSUM;
    /* Halving the residual keeps the sum finite. */
    const int exponent = (gradient ? kind.dy : kind.x) - (r == RMS_RESIDUAL);
    const double scale = ldexp(1, r == RMS_GATE ? exponent : stretch(s, dtype, exponent));
    const int fade = -stretch(s, dtype, gradient ? -kind.dy_fade : -kind.x_fade);
    const uint64_t stream = mix_bits(((uint64_t)s->seed << 32 | r) ^ mix_bits((uint64_t)row + 1));
    for (int64_t i = 0; i < s->width; i++) {
        const uint64_t step = s->arranged[r] == ONE_ELEMENT ? 0 : (uint64_t)i;
        const uint64_t random = mix_bits(stream + step * UINT64_C(0x9e3779b97f4a7c15));
        /* The difference of two uniform numbers: a bell, roughly, between -2 and 2. */
        double value = ((double)(random >> 32) - (double)(uint32_t)random) * 0x1p-31 * scale;
        if (fade) value = ldexp(value, -(int)(mix_bits(random) % (uint64_t)fade));
        if (s->fill == TINY && (i + r) % 5 == 0) value = ldexp(value, -120 - (int)(random % 16));
        if (kind.opposed) value = copysign(value, gradient ? -1 : 1);
        rms_store(values, dtype, i, value);
    }
}

/* Three of these NaNs turn into numbers if their bits are rounded or cut like a number's. */
static void spoil_rows(const spec *s, rms_role r, void *values) {
    const rms_dtype dtype = s->dtypes[r];
    const uint64_t infinity = infinity_bits(dtype), sign = sign_bit(dtype);
    const uint64_t spoilers[] = {infinity, sign - 1, sign | infinity, infinity + 1, sign * 2 - 1};
    /* x takes rows 0, 4, 8..., the gate rows 1, 5, 9... and dy rows 2, 6, 10... */
    for (int64_t row = r == RMS_X ? 0 : r == RMS_GATE ? 1 : 2; row < row_count(s); row += 4) {
        const int64_t column = row % 8 < 4 ? s->width - 1 : row % s->width;
        store_bits(values, dtype, row * s->width + column, spoilers[row / 4 % LENGTH(spoilers)]);
    }
}

static void draw_array(const spec *s, rms_role r, void *values) {
    const int64_t row_bytes = s->width * rms_dtype_size(s->dtypes[r]);
    if (s->given[r]) {
        for (int64_t i = 0; i < count_of(s, r); i++)
            rms_store(values, s->dtypes[r], i, s->given[r][i]);
        return;
    }
    for (int64_t row = 0; row < rows_of(s, r); row++) {
        const int64_t drawn = s->arranged[r] >= ONE_ROW ? 0 : s->first_row + row;
        draw_row(s, r, drawn, (char *)values + row * row_bytes);
    }
    if (s->fill == NON_FINITE && (r == RMS_X || r == RMS_GATE || r == RMS_DY))
        spoil_rows(s, r, values);
}

rms_status draw_inputs(const spec *s, arrays *inputs) {
    EACH_ROLE (r) {
        const bool is_input =
            !rms_roles[r].is_output || (r == RMS_DWEIGHT && s->options[RMS_ACCUMULATE] != 0);
        if (!is_input || !s->dtypes[r] || inputs->of[r]) continue;
        if (allocate_array(s, r, inputs)) return RMS_ERROR_MEMORY;
        draw_array(s, r, inputs->of[r]);
    }
    return RMS_OK;
}
