/* f64 calls over the whole finite range, against the formula in a type with a wider exponent. */
#include <float.h>

#include "fixtures.h"

enum { ROWS = 3, WIDTH = 4, COUNT = ROWS * WIDTH };
static const char *const hosts[] = {"cpu", "reference"};

typedef long double wide;

typedef struct problem {
    double x[COUNT], dy[COUNT], weight[WIDTH], eps;
} problem;

/* `terms` is the size of what was added to make the result. */
static bool is_near(double actual, wide exact, wide terms) {
    const wide slack = 16 * DBL_EPSILON * terms + 4 * DBL_TRUE_MIN;
    return actual >= (double)(exact - slack) && actual <= (double)(exact + slack);
}

static void check_problem(const char *backend, const problem *p) {
    rms_device *device = device_named(backend);
    const rms_tensor *x = tensor_of(device, RMS_F64, RMS_SHAPE(ROWS, WIDTH), p->x);
    const rms_tensor *weight = tensor_of(device, RMS_F64, RMS_SHAPE(WIDTH), p->weight);
    rms_backward_args args =
        rms_backward_defaults(x, weight, tensor_of(device, RMS_F64, RMS_SHAPE(ROWS, WIDTH), p->dy),
                              empty_like(x), empty_like(weight));
    args.eps = p->eps;
    OK(rms_backward(&args));
    const double *dx = values_of(args.dx), *dweight = values_of(args.dweight);

    wide total[WIDTH] = {0}, total_terms[WIDTH] = {0};
    for (int first = 0; first < COUNT; first += WIDTH) {
        wide squares = 0, along = 0, along_terms = 0, g[WIDTH];
        for (int i = 0; i < WIDTH; i++) squares += (wide)p->x[first + i] * p->x[first + i];
        const wide rms = sqrtl(squares / WIDTH + p->eps);
        for (int i = 0; i < WIDTH; i++) {
            g[i] = (wide)p->dy[first + i] * p->weight[i];
            along += g[i] * p->x[first + i] / rms / WIDTH;
            along_terms += fabsl(g[i] * p->x[first + i]) / rms / WIDTH;
        }
        for (int i = 0, at = first; i < WIDTH; i++, at++) {
            const wide normalized = p->x[at] / rms, exact = (g[i] - normalized * along) / rms;
            CHECK_THAT(
                is_near(dx[at], exact, (fabsl(g[i]) + fabsl(normalized) * along_terms) / rms),
                "%s: dx is %g, not %Lg, for x %g, dy %g, weight %g and eps %g", backend, dx[at],
                exact, p->x[at], p->dy[at], p->weight[i], p->eps);
            total[i] += p->dy[at] * normalized;
            total_terms[i] += fabsl(p->dy[at] * normalized);
        }
    }
    for (int i = 0; i < WIDTH; i++)
        CHECK_THAT(is_near(dweight[i], total[i], total_terms[i]), "%s: dweight is %g, not %Lg",
                   backend, dweight[i], total[i]);
    release_all();
}

/* dweight's first two terms overflow together, and the third brings the sum back. */
TEST(gradients_near_the_largest_value_stay_finite) {
    problem p = {.weight = {1, 1, 1, 1}};
    for (int i = 0; i < COUNT; i++) {
        p.x[i] = 3 + i % WIDTH;
        p.dy[i] = i < 2 * WIDTH ? 1e308 : -1e308;
    }
    for (int b = 0; b < LENGTH(hosts); b++) check_problem(hosts[b], &p);
}

static void draw_values(double *values, int count, int spread) {
    const int exponent = (int)draw(-1070 + spread, 1020 - spread);
    for (int i = 0; i < count; i++) {
        const double fraction = (double)draw(1000, 1999) / (draw(0, 1) ? 1000 : -1000);
        values[i] = ldexp(fraction, exponent + (int)draw(-spread, spread));
    }
}

TEST(gradients_are_right_at_every_magnitude) {
    seed_draws(64);
    for (int round = 0; round < 2000; round++) {
        const int spread = (int[]){1, 40, 400, 1040}[round % 4];
        problem p = {0};
        draw_values(p.x, COUNT, spread);
        draw_values(p.dy, COUNT, spread);
        draw_values(p.weight, WIDTH, spread);
        if (round % 3 == 0) draw_values(&p.eps, 1, 0);
        p.eps = fabs(p.eps);
        for (int b = 0; b < LENGTH(hosts); b++) check_problem(hosts[b], &p);
    }
}
