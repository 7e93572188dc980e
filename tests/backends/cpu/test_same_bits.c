/* Holds the cpu backend to the bits of spec.c, on every instruction set that this processor runs,
 * with several numbers of threads, in place, and under a hostile rounding mode.
 *
 * The backend is linked in, and the test overwrites its cpu_device, so that even small problems use
 * threads and streaming stores. An argument, such as "neon", keeps only the instruction sets whose
 * names start with it. */
#include <fenv.h>
#include <omp.h>
#include <stdlib.h>

#include "backends/cpu/device.h"
#include "backends/cpu/float_mode.h"
#include "backends/cpu/threads/team.h"
#include "checks.h"
#include "operands.h"

enum { MAX_INSTRUCTION_SETS = 6, MAX_REPORTED_FAILURES = 20 };

static rms_device *device;
static cpu_device *device_state; /* the backend's own, behind `device` */

/* What the backend detects for each instruction set. */
static cpu_device instruction_sets[MAX_INSTRUCTION_SETS];
static int instruction_set_count;

static int64_t passed_outputs, failed_outputs, rescued_rows, clamped_rows;

/* --- The device --- */

static rms_status open_and_keep_state(int32_t index, rms_device_info *info, void **state,
                                      rms_error *error) {
    const rms_status status = rms_plugin_entry(RMS_ABI_VERSION)->open(index, info, state, error);
    device_state = *state;
    return status;
}

static const rms_backend *linked_backend_entry(uint32_t host_abi_version) {
    static rms_backend backend;
    backend = *rms_plugin_entry(host_abi_version);
    backend.open = open_and_keep_state;
    return &backend;
}

#ifdef EMULATED_AVX512
static void add_emulated(const char *name, const cpu_kernels *kernels) {
    cpu_device emulated = instruction_sets[0];
    emulated.instruction_set = name;
    emulated.kernels = kernels;
    instruction_sets[instruction_set_count++] = emulated;
}
#endif

static void find_instruction_sets(const char *prefix) {
    const char *const names[] = {"portable", "avx2", "avx512", "avx512-bf16", "neon", "neon-bf16"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strncmp(names[i], prefix, strlen(prefix)) != 0) continue;
        setenv("RMSNORM_CPU_ISA", names[i], 1);
        if (rms_device_open("cpu", &device) != RMS_OK) continue;
        instruction_sets[instruction_set_count++] = *device_state;
        rms_device_release(device);
    }
    unsetenv("RMSNORM_CPU_ISA");
#ifdef EMULATED_AVX512
    extern const cpu_kernels emulated_avx512_bf16_kernels;
    /* The emulation is built on AVX2. It runs all of avx512.h, since the stages that do not flush
     * round with integers. */
    if (!*prefix && __builtin_cpu_supports("avx2"))
        add_emulated("avx512-bf16 (emulated)", &emulated_avx512_bf16_kernels);
#endif
    for (int i = 0; i < instruction_set_count; i++)
        printf("instruction set: %s\n", instruction_sets[i].instruction_set);
}

static bool always_use_threads(const parallel_task *task) {
    run_region(task, team_size());
    return true;
}

static void set_up_device(const cpu_device *instruction_set, int threads) {
    *device_state = *instruction_set;
    device_state->min_elements_per_thread = 1;
    device_state->try_on_threads = always_use_threads;
    device_state->caches.first = one_in(2) ? SMALL_FIRST_CACHE_BYTES : LARGE_FIRST_CACHE_BYTES;
    if (one_in(2)) device_state->caches.last = 0; /* so that it prefetches and streams */
    omp_set_num_threads(threads);
}

/* --- A hostile floating-point mode --- */

/* Makes this thread round upwards and flush subnormals, or stop doing so. */
static void set_hostile_mode_here(bool hostile) {
    fesetenv(FE_DFL_ENV);
    if (!hostile) return;
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    const float_mode flush_to_zero = 0x8000, denormals_are_zero = 0x40;
    set_float_mode(get_float_mode() | flush_to_zero | denormals_are_zero);
#elif defined(__aarch64__)
    const float_mode flush_to_zero = 1 << 24;
    set_float_mode(get_float_mode() | flush_to_zero);
#endif
}

static void set_hostile_mode_everywhere(bool hostile) {
#pragma omp parallel
    set_hostile_mode_here(hostile);
    set_hostile_mode_here(hostile); /* libomp restores this thread's mode as a region ends */
}

/* --- Running a problem --- */

/* Returns the tensor to pass as an input. One time in three, if the output can hold the input, this
 * copies it there, which makes the call one in place. */
static rms_tensor *maybe_in_place(rms_tensor *input, rms_tensor *output) {
    if (!output || rms_tensor_dtype(output) != rms_tensor_dtype(input) || !one_in(3)) return input;
    require_ok(rms_tensor_copy(output, input, NULL));
    return output;
}

static rms_forward_args forward_args(const spec_problem *spec, rms_tensor *const *tensors) {
    const rms_tensor *x = maybe_in_place(tensors[X], tensors[Y]);
    rms_forward_args args = rms_forward_defaults(x, tensors[WEIGHT], tensors[Y]);
    args.residual = maybe_in_place(tensors[ADDEND], tensors[SUM]);
    args.sum = tensors[SUM];
    args.gate = tensors[GATE];
    args.bias = tensors[BIAS];
    args.normalized_rank = 1;
    args.eps = spec->eps;
    args.weight_offset = spec->weight_offset;
    args.early_rounding = spec->early_rounding;
    args.groups = spec->groups;
    args.gate_order = spec->gate_order;
    args.gate_activation = spec->gate_activation;
    args.statistic = spec->statistic;
    args.factor = spec->factor;
    args.activation = spec->activation;
    args.exact_sum = spec->exact_sum;
    return args;
}

static rms_backward_args backward_args(const spec_problem *spec, rms_tensor *const *tensors) {
    rms_tensor *x = tensors[SUM] ? tensors[SUM] : tensors[X];
    rms_tensor *dy = maybe_in_place(tensors[DY], tensors[DX]);
    /* A sum cannot be copied yet, since forward has still to write it. */
    if (dy != tensors[DX] && !tensors[SUM]) x = maybe_in_place(x, tensors[DX]);
    rms_backward_args args =
        rms_backward_defaults(x, tensors[WEIGHT], dy, tensors[DX], tensors[DWEIGHT]);
    args.dsum = tensors[ADDEND];
    args.gate = maybe_in_place(tensors[GATE], tensors[DGATE]);
    args.dgate = tensors[DGATE];
    args.bias = tensors[BIAS];
    args.dbias = tensors[DBIAS];
    args.normalized_rank = 1;
    args.eps = spec->eps;
    args.weight_offset = spec->weight_offset;
    args.groups = spec->groups;
    args.gate_order = spec->gate_order;
    args.gate_activation = spec->gate_activation;
    args.statistic = spec->statistic;
    args.factor = spec->factor;
    args.activation = spec->activation;
    return args;
}

static void run_problem(const test_problem *problem, const problem_operands *operands,
                        bool in_hostile_mode) {
    reset_outputs(operands);
    const rms_forward_args forward = forward_args(&problem->spec, operands->tensors);
    rms_backward_args backward = backward_args(&problem->spec, operands->tensors);
    backward.accumulate = problem->accumulate;
    if (in_hostile_mode) set_hostile_mode_everywhere(true);
    require_ok(rms_forward(&forward));
    require_ok(rms_backward(&backward));
    if (!in_hostile_mode) return;
    if (fegetround() != FE_UPWARD) {
        puts("the backend did not restore its caller's rounding mode");
        exit(EXIT_FAILURE);
    }
    set_hostile_mode_everywhere(false);
}

static const char *const operand_names[OPERANDS] = {
    [X] = "x",           [WEIGHT] = "weight", [BIAS] = "bias",       [DY] = "dy",
    [ADDEND] = "addend", [GATE] = "gate",     [SUM] = "sum",         [Y] = "y",
    [DX] = "dx",         [DGATE] = "dgate",   [DWEIGHT] = "dweight", [DBIAS] = "dbias"};

static void describe(const test_problem *problem, const problem_operands *operands) {
    const spec_problem *spec = &problem->spec;
    for (int operand = 0; operand < OPERANDS; operand++) {
        const rms_tensor *tensor = operands->tensors[operand];
        if (!tensor) continue;
        printf("    %s: %s %s, layout %d\n", operand_names[operand],
               rms_dtype_name(rms_tensor_dtype(tensor)),
               rms_shape_format(rms_tensor_shape(tensor)).text, problem->layouts[operand]);
    }
    printf("    groups %ld, statistic %d, eps %g, factor %g, offset %g, activation %d, exact sum "
           "%d, early rounding %s, accumulate %d\n",
           spec->groups, spec->statistic, spec->eps, spec->factor, spec->weight_offset,
           spec->activation, spec->exact_sum, rms_dtype_name(spec->early_rounding),
           problem->accumulate);
}

static bool has_expected_bits(const problem_operands *operands, problem_operand output) {
    const int64_t at = find_wrong_element(operands, output);
    if (at < 0) return true;
    const rms_tensor *tensor = operands->tensors[output];
    const rms_dtype dtype = rms_tensor_dtype(tensor);
    printf("%s, %d threads: at offset %ld, %s has %a, not %a\n", device_state->instruction_set,
           omp_get_max_threads(), at, operand_names[output],
           rms_load(rms_tensor_data(tensor), dtype, at),
           rms_load(operands->expected[output], dtype, at));
    return false;
}

static void run_and_compare(const test_problem *problem, const problem_operands *operands,
                            const cpu_device *instruction_set, int threads) {
    if (failed_outputs >= MAX_REPORTED_FAILURES) return;
    set_up_device(instruction_set, threads);
    run_problem(problem, operands, one_in(4));
    for (int output = FIRST_OUTPUT; output < OPERANDS; output++) {
        if (!operands->tensors[output]) continue;
        if (has_expected_bits(operands, output)) {
            passed_outputs++;
        } else {
            failed_outputs++;
        }
    }
}

static void check(test_problem problem, bool unusual_rows) {
    const problem_operands operands = make_operands(&problem, device, unusual_rows);
    const int64_t failed_before = failed_outputs;
    rescued_rows += operands.rescued_rows;
    clamped_rows += operands.clamped_rows;
    /* The same code divides a call among threads for every instruction set. So the sets take turns
     * at few threads and at many, and the problem meets both. */
    bool has_few_threads = one_in(2);
    for (int run = 0; run < instruction_set_count || run < 2; run++) {
        const int few = one_in(2) ? 1 : 2, many = one_in(2) ? 3 : 7;
        run_and_compare(&problem, &operands, &instruction_sets[run % instruction_set_count],
                        has_few_threads ? few : many);
        has_few_threads = !has_few_threads;
    }
    if (failed_outputs > failed_before) describe(&problem, &operands);
    release_operands(&operands);
}

/* --- The problems --- */

/* RMS_DTYPE_NONE stands for a random mixture. */
static const rms_dtype row_dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_DTYPE_NONE};
enum { ROW_DTYPES = sizeof row_dtypes / sizeof *row_dtypes };

static rms_dtype random_row_dtype(void) { return row_dtypes[random_below(ROW_DTYPES)]; }

static test_problem draw_any_problem(int64_t rows, int64_t width) {
    const rms_dtype dtype = random_row_dtype();
    return one_in(3) ? draw_gated_or_grouped_problem(rows, width, dtype)
                     : draw_plain_problem(rows, width, dtype);
}

/* In all operands of x's shape, or else in some. */
static test_problem with_channels_first(test_problem problem) {
    return one_in(3) ? with_mixed_layouts(problem) : with_layout(problem, CHANNELS_FIRST);
}

/* This reaches every way that a row can end, in its first four segments and a little beyond. */
static void check_every_narrow_width(void) {
    for (int64_t width = 1; width <= 1100; width++) {
        const bool has_several_tiles = width % 8 == 1;
        const int64_t rows = has_several_tiles ? 49 + random_below(16) : 7 + random_below(3);
        check(draw_plain_problem(rows, width, random_row_dtype()), true);
    }
}

/* Only rows that are aligned to 16 bytes are streamed. */
static void check_aligned_widths(rms_dtype dtype) {
    for (int64_t width = 16; width <= 4096; width *= 2)
        check(draw_plain_problem(9 + random_below(12), width, dtype), true);
}

static void check_many_rows(rms_dtype dtype) {
    for (int64_t width = 15; width <= 272; width += 1 + random_below(60)) {
        const test_problem problem = draw_plain_problem(50 + random_below(150), width, dtype);
        check(problem, one_in(2));
    }
}

/* The row stage has code of its own for the first two of these widths, and the others give it each
 * lookahead. Some problems have fewer rows than the lookahead, and the long ones have several runs,
 * or come back to the row stage after an unusual row. */
static void check_row_by_row(void) {
    const int64_t widths[] = {128, 256, 328, 1000, 3080};
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        for (int64_t rows = 1; rows <= 24; rows++)
            check(draw_plain_problem(rows, widths[i], rows % 4 ? RMS_F32 : RMS_BF16), true);
        check(draw_plain_problem(3 + 70000 / widths[i], widths[i], RMS_F32), false);
        check(draw_plain_problem(150, widths[i], RMS_F32), true);
    }
    check(draw_plain_problem(150, 3080, RMS_BF16), true);
}

/* A call of two rows reads its weight directly, and one of 19 prepares a scale. */
static void check_mixed_dtypes(rms_dtype half) {
    for (int mixture = 0; mixture < MIXTURES; mixture++) {
        check(mixed_dtype_problem(2, 320 + random_below(64), half, mixture), true);
        check(mixed_dtype_problem(19, 320 + random_below(64), half, mixture), true);
    }
}

static void check_gates_and_groups(void) {
    for (int i = 0; i < 400; i++) {
        const int64_t rows = 1 + random_below(i % 4 == 0 ? 70 : 20);
        const int64_t width = 1 + random_below(i % 8 == 1 ? 2500 : 300);
        const test_problem problem = draw_gated_or_grouped_problem(rows, width, random_row_dtype());
        check(problem, one_in(2));
    }
}

static void check_wide_rows(void) {
    for (int64_t width = 1500; width < 1 << 19; width += width / 2 + random_below(300)) {
        const int64_t rows = width < 1 << 15 ? 7 : 1 + random_below(2);
        check(draw_plain_problem(rows, width, random_row_dtype()), false);
    }
    check(draw_plain_problem(3, 1 << 20, RMS_F32), false);
}

/* Threads share the columns or the groups of these rows. */
static void check_few_wide_rows(void) {
    for (int i = 0; i < 24; i++) {
        const int64_t rows = i % 6 == 0 ? 17 + random_below(4) : 1 + random_below(5);
        check(draw_plain_problem(rows, 2048 + random_below(8000), random_row_dtype()), true);
    }
}

/* A tile or a piece has at most 1024 rows, and most channels are not aligned. */
static void check_channels_first(void) {
    for (int i = 0; i < 240; i++) {
        int64_t rows = 8 + random_below(i % 8 == 0 ? 1200 : 60);
        if (one_in(3)) rows += -rows & 7; /* then the channels can be streamed */
        const int64_t width = 2 + random_below(i % 8 == 1 ? 1500 : 100);
        const test_problem problem = draw_any_problem(rows, width);
        check(with_channels_first(problem), one_in(2));
    }
}

/* With more than 8 rows for each of 8192 blocks, dweight's blocks grow. */
static void check_rows_past_the_cap_on_blocks(void) {
    test_problem problem = draw_plain_problem(8 * 8192 + 77, 3, RMS_F32);
    problem.dtypes[WEIGHT] = problem.dtypes[DWEIGHT] = RMS_F32;
    check(problem, false);
    check(with_layout(problem, CHANNELS_FIRST), false);
}

/* Every way that a row can end in its first segment, and then wider rows, half of them aligned. */
static void check_epilogues(void) {
    for (int64_t width = 1; width <= 272; width++) {
        const int64_t rows = 1 + random_below(width % 8 == 1 ? 150 : 20);
        check(with_epilogue(draw_any_problem(rows, width)), true);
    }
    for (int i = 0; i < 112; i++) {
        int64_t width = 16 + random_below(i % 8 == 0 ? 5000 : 700);
        if (one_in(2)) width -= width % 16;
        const test_problem problem = with_epilogue(draw_any_problem(1 + random_below(20), width));
        check(one_in(6) ? with_layout(problem, PADDED_ROWS) : problem, one_in(2));
    }
}

/* Threads share the columns or the groups of these rows, also where each is a sample. */
static void check_epilogues_of_few_wide_rows(void) {
    for (int i = 0; i < 36; i++) {
        const int64_t rows = i % 12 == 1 ? 17 + random_below(4) : 1 + random_below(3);
        const test_problem problem =
            with_epilogue(draw_any_problem(rows, 2048 + random_below(7000)));
        check(i % 3 == 0 ? with_modulation(problem, 2, 1) : problem, one_in(2));
    }
}

static void check_epilogues_of_channels_first(void) {
    for (int i = 0; i < 144; i++) {
        int64_t rows = 8 + random_below(i % 16 == 0 ? 1200 : 60);
        if (one_in(3)) rows += -rows & 7;
        const int64_t width = 2 + random_below(i % 16 == 1 ? 700 : 100);
        check(with_channels_first(with_epilogue(draw_any_problem(rows, width))), one_in(2));
    }
}

/* Samples range from a few with several blocks of dweight, to many of one row. */
static void check_modulation(void) {
    for (int i = 0; i < 256; i++) {
        const bool has_large_samples = i % 4 == 0;
        const int64_t rows = 1 + random_below(has_large_samples ? 80 : 12);
        const int64_t samples = 1 + random_below(has_large_samples ? 3 : 9);
        int64_t width = 1 + random_below(i % 16 == 1 ? 600 : 80);
        if (one_in(3)) width += -width & 15;
        test_problem problem = draw_any_problem(rows, width);
        if (!one_in(4)) problem = with_epilogue(problem);
        problem = with_modulation(problem, samples, 1 + random_below(3));
        check(one_in(3) ? with_channels_first(problem) : problem, one_in(2));
    }
}

/* A problem with every operand but a gate, in f32. */
static test_problem with_all_gradients(test_problem problem) {
    for (int operand = 0; operand < OPERANDS; operand++)
        problem.dtypes[operand] = operand == GATE || operand == DGATE ? RMS_DTYPE_NONE : RMS_F32;
    problem.spec.activation = RMS_ACTIVATION_SILU;
    return problem;
}

/* The core packs a little more than fits in one piece, so dweight and dbias span two. */
static void check_pieces(void) {
    test_problem problem = with_all_gradients(draw_plain_problem(2801, 96, RMS_F32));
    problem.spec.groups = 2;
    check(with_layout(problem, SPACED_ELEMENTS), false);
}

/* A sample's blocks follow from its own rows, though all samples together are past the cap. */
static void check_samples_past_the_cap_on_blocks(void) {
    test_problem problem = with_all_gradients(draw_plain_problem(4 * 8192 + 77, 2, RMS_F32));
    problem.spec.leading[0] = 2;
    check(problem, false);
    problem.spec.weight.leading[0] = problem.spec.bias.leading[0] = 2;
    check(problem, false);
}

/* f64 has no defined bits, but they must not depend on the threads. One group's weight is so small
 * that the call takes the path for extreme values. */
static void check_f64_on_any_threads(void) {
    enum { GROUPS = 130, GROUP_WIDTH = 64, WIDTH = GROUPS * GROUP_WIDTH };
    rms_tensor *x, *weight, *y[2];
    require_ok(rms_tensor_empty(device, RMS_F64, RMS_SHAPE(1, WIDTH), &x));
    require_ok(rms_tensor_empty(device, RMS_F64, RMS_SHAPE(WIDTH), &weight));
    double *x_values = rms_tensor_data(x), *weights = rms_tensor_data(weight);
    for (int i = 0; i < WIDTH; i++) {
        x_values[i] = 1.0 / (1 + random_below(1000));
        weights[i] = 1.0 / (1 + random_below(1000));
    }
    weights[WIDTH / 2 - 1] = 1e-60;
    for (int i = 0; i < 2; i++) {
        set_up_device(&instruction_sets[0], 1 + i);
        require_ok(rms_tensor_empty(device, RMS_F64, RMS_SHAPE(1, WIDTH), &y[i]));
        rms_forward_args args = rms_forward_defaults(x, weight, y[i]);
        args.groups = GROUPS;
        require_ok(rms_forward(&args));
    }
    const double *alone = rms_tensor_data(y[0]), *shared = rms_tensor_data(y[1]);
    int differing = 0;
    for (int i = 0; i < WIDTH; i++) differing += !(alone[i] > 0 && alone[i] == shared[i]);
    if (differing > 0) {
        printf("f64: %d elements depend on the number of threads\n", differing);
        failed_outputs++;
    }
    rms_tensor *const tensors[] = {x, weight, y[0], y[1]};
    for (size_t i = 0; i < 4; i++) rms_tensor_release(tensors[i]);
}

int main(int argc, char **argv) {
    require_ok(rms_backend_register(linked_backend_entry));
    find_instruction_sets(argc > 1 ? argv[1] : "");
    if (instruction_set_count == 0) {
        puts("this processor runs no such instruction set");
        return EXIT_FAILURE;
    }
    require_ok(rms_device_open("cpu", &device));
    check_every_narrow_width();
    for (int i = 0; i < ROW_DTYPES; i++) {
        check_aligned_widths(row_dtypes[i]);
        check_many_rows(row_dtypes[i]);
    }
    check_row_by_row();
    check_mixed_dtypes(RMS_BF16);
    check_mixed_dtypes(RMS_F16);
    check_gates_and_groups();
    check_wide_rows();
    check_few_wide_rows();
    check_channels_first();
    check_rows_past_the_cap_on_blocks();
    check_epilogues();
    check_epilogues_of_few_wide_rows();
    check_epilogues_of_channels_first();
    check_modulation();
    check_pieces();
    check_samples_past_the_cap_on_blocks();
    check_f64_on_any_threads();
    rms_device_release(device);

    printf("%ld rescued rows, %ld clamped\n%ld passed, %ld failed\n", rescued_rows, clamped_rows,
           passed_outputs, failed_outputs);
    const bool passed =
        failed_outputs == 0 && passed_outputs > 0 && rescued_rows > 0 && clamped_rows > 0;
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
