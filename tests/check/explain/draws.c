#include "draws.h"

#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdlib.h>

#include "common/call.h"
#include "common/shapes.h"
#include "suite.h"

static uint64_t state;

uint64_t below(uint64_t limit) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (state >> 33) % limit;
}

void seed_draws(uint64_t seed) {
    state = seed;
    for (int i = 0; i < 3; i++) state ^= below(1 << 30) << 20;
}

double uniform(void) { return ((double)below(1 << 30) + 0.5) / (1 << 30); }
double normal(void) { return sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform()); }

int draw_count(int usual) {
    const char *asked = getenv("DRAWS");
    return asked ? (int)strtol(asked, NULL, 10) : usual;
}

data allocate_data(int64_t rows, int64_t width) {
    data d = {rows, width, {0}};
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        d.of[r] = calloc((size_t)(!is_broadcast(r) ? rows * width : width), sizeof(float));
    return d;
}

data draw_shape(void) {
    const int64_t width = PICK(int64_t, 24, 64, 129, 256, 576, 1029, 4096);
    const int64_t rows = width > 1000 ? PICK(int64_t, 1, 4, 12) : PICK(int64_t, 1, 4, 16, 40, 100);
    return allocate_data(rows, width);
}

void free_data(const data *d) {
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) free(d->of[r]);
}

engine draw_engine(unsigned needs, int64_t width, rms_direction direction) {
    engine e = {.order = (order)below(ORDERS), .groups = 1};
    const bool is_narrow = needs & NEEDS_16_BITS || (!(needs & NEEDS_F32_RANGE) && below(2));
    e.dtype = is_narrow ? PICK(rms_dtype, RMS_BF16, RMS_F16) : RMS_F32;
    e.eps = PICK(double, 1e-6, 1e-6, 1e-5);
    e.lanes = PICK(int, 1, 1, 2, 3, 4, 8, 16, 64);
    e.formula = (int)below(6);
    e.has_weight = needs & NEEDS_WEIGHT || below(4);
    e.has_residual = needs & NEEDS_RESIDUAL || below(6) == 0;
    e.has_gate = needs & NEEDS_GATE || below(6) == 0;
    e.gate_before = e.has_gate && below(2);
    e.sigmoid = e.has_gate && below(2);
    if (e.has_weight && !(needs & NEEDS_NO_OFFSET) && below(6) == 0) e.offset = 1;
    if (width % 4 == 0 && width >= 64 && below(6) == 0) e.groups = 4;
    if (is_narrow && below(3) == 0) e.early_rounding = e.dtype;
    if (direction == RMS_FORWARD) return e;
    e.has_dsum = needs & NEEDS_DSUM || below(4) == 0;
    e.row_lanes = PICK(int64_t, 1, 2, 8, 132);
    e.in_blocks = below(2);
    if (is_narrow && below(2)) e.dx_steps = (dx_steps)below(e.gate_before ? TERMS_APART : DX_STEPS);
    return e;
}

void draw_values(const engine *e, unsigned needs, style kind, const data *d) {
    const double size = PICK(double, 1, 1, 0.02, 1e-3, 30),
                 giant = e->dtype == RMS_F16 ? 200 : 5000;
    const double levels = PICK(double, 2.5, 30), unit = 0.5 + uniform();
    double of_row = 0, level = 0;
    for (int64_t at = 0; at < d->rows * d->width; at++) {
        const int64_t column = at % d->width;
        if (column == 0)
            of_row = size * (kind == SPREAD ? pow(10, 1 - 4 * uniform()) : 1), level = normal();
        if (column == 0 && needs & NEEDS_F32_RANGE && (at == 0 || below(2))) of_row = 1e20;
        double x = kind == CONSTANT     ? level
                   : kind == TWO_VALUES ? level + (double)(column % 2)
                                        : normal();
        if (column == 1) x *= kind == OUTLIER ? 60 : kind == GIANT ? giant : 1;
        if (kind == SHIFTED) x += 2;
        if (kind == QUANTIZED) x = round(x * levels) / levels * unit;
        if (kind == MASSIVE && column == 5) x = giant * unit / 2;
        d->of[RMS_X][at] = kind == EQUAL_ROWS && at > column
                               ? d->of[RMS_X][column]
                               : (float)rms_round(x * of_row, e->dtype);
        d->of[RMS_RESIDUAL][at] = (float)rms_round(normal() * of_row, e->dtype);
        d->of[RMS_GATE][at] = (float)rms_round(2 * normal(), e->dtype);
        d->of[RMS_DY][at] = (float)rms_round(kind == CONSTANT ? 1 : normal(), e->dtype);
        if (e->has_dsum)
            d->of[RMS_DSUM][at] = (float)rms_round(normal() / fmax(of_row, 1e-3), e->dtype);
        if (at == column)
            d->of[RMS_WEIGHT][at] = (float)rms_round(1 - e->offset + 0.3 * normal(), e->dtype);
    }
}

rms_explanation explain(const engine *stated, const data *d, unsigned results) {
    const bool has[RMS_ROLES] = {[RMS_X] = true,
                                 [RMS_WEIGHT] = stated->has_weight,
                                 [RMS_RESIDUAL] = stated->has_residual,
                                 [RMS_GATE] = stated->has_gate,
                                 [RMS_DY] = results != 1U << RMS_Y,
                                 [RMS_DSUM] = stated->has_dsum};
    rms_device *host;
    OK(rms_device_open("reference", &host));
    rms_args call = rms_args_defaults();
    rms_tensor *tensors[RMS_ROLES] = {0};
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        if (!has[r] && !(results >> r & 1)) continue;
        const rms_shape shape =
            !is_broadcast(r) ? RMS_SHAPE(d->rows, d->width) : RMS_SHAPE(d->width);
        OK(rms_tensor_empty(host, r == RMS_DWEIGHT ? RMS_F32 : stated->dtype, shape, &tensors[r]));
        OK(rms_tensor_write(tensors[r], d->of[r], RMS_F32, rms_tensor_count(tensors[r]), NULL));
        call.tensors[r] = tensors[r];
    }
    call.options[RMS_EPS] = stated->eps;
    call.options[RMS_WEIGHT_OFFSET] = stated->offset;
    call.options[RMS_EARLY_ROUNDING] = stated->early_rounding;
    call.options[RMS_GROUPS] = (double)stated->groups;
    call.options[RMS_GATE_ORDER] = stated->gate_before;
    call.options[RMS_GATE_ACTIVATION] = stated->sigmoid;
    rms_explanation e;
    OK(rms_explain(&(rms_explain_args){sizeof(rms_explain_args), .call = &call}, &e));
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) rms_tensor_release(tensors[r]);
    rms_device_release(host);
    return e;
}

unsigned run_engine(const engine *e, const data *d, rms_direction direction) {
    (direction == RMS_FORWARD ? engine_forward : engine_backward)(e, d);
    return direction == RMS_FORWARD ? 1U << RMS_Y : 1U << RMS_DX | e->has_weight << RMS_DWEIGHT;
}

distance distance_to(const engine *other, const data *d, rms_role result) {
    const data spare = allocate_data(d->rows, d->width);
    data again = *d;
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        if (rms_roles[r].is_output) again.of[r] = spare.of[r];
    run_engine(other, &again, result == RMS_Y ? RMS_FORWARD : RMS_BACKWARD);
    const int64_t count = result == RMS_DWEIGHT ? d->width : d->rows * d->width;
    double errors = 0, sizes = 0, unequal = 0;
    for (int64_t i = 0; i < count; i++) {
        const float own = d->of[result][i], others = again.of[result][i];
        if (!isfinite(own) && !isfinite(others)) continue;
        errors += fabsf(own - others);
        sizes += fabsf(others);
        unequal += own != others;
    }
    free_data(&spare);
    return (distance){errors / sizes, unequal / (double)count};
}
