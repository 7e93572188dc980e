/* A program that follows the docs of earlier releases. It is built against each release's headers,
 * and against today's. Each struct that it hands over ends at a page that cannot be touched, so a
 * library that takes it for a longer one crashes. */
#include <math.h>
#include <rmsnorm/check.h>
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <rmsnorm/plugin.h>
#include <sys/mman.h>

#include "suite.h"

_Static_assert(RMS_ABI_MINOR == (ABI_MINOR),
               "these are not the headers of the intended release"); /* NOLINT */

#define FENCED(...) ((__typeof__(__VA_ARGS__) *)fenced(&(__VA_ARGS__), sizeof(__VA_ARGS__)))

static void *fenced(const void *content, size_t size) {
    const size_t half = 1 << 16;
    char *pages = mmap(NULL, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED && mprotect(pages + half, half, PROT_NONE) == 0);
    return memcpy(pages + half - size, content, size);
}

static rms_device *cpu;
static rms_tensor *x, *out;
static float values[4], results[4];

/* x holds 1, 2, 3 and 4, and `out` is a tensor over `results`, which holds NaNs. */
static void set_up(void) {
    if (!cpu) OK(rms_device_open("cpu", &cpu));
    for (int i = 0; i < 4; i++) values[i] = (float)i + 1, results[i] = NAN;
    rms_external memory = {.size = sizeof memory,
                           .location = {RMS_MEMORY_HOST, 0},
                           .buffer = {values, 0},
                           .dtype = RMS_F32,
                           .shape = RMS_SHAPE(4)};
    if (!x) OK(rms_tensor_wrap(cpu, FENCED(memory), &x));
    memory.buffer.handle = results;
    if (!out) OK(rms_tensor_wrap(cpu, FENCED(memory), &out));
}

static bool last_is(double expected) { return fabs(results[3] - expected) < 1e-5; }

TEST(forward_and_backward) {
    set_up();
    const rms_forward_args forward = rms_forward_defaults(x, NULL, out);
    OK(rms_forward(FENCED(forward)));
    CHECK(last_is(1.46059));
    const rms_backward_args backward = rms_backward_defaults(x, x, x, NULL, out);
    OK(rms_backward(FENCED(backward)));
    CHECK(last_is(4 * 1.460593));
}

static rms_status copy_forward(const rms_module *module, const rms_tensor *from, rms_tensor *to,
                               void *stream) {
    (void)module;
    return rms_tensor_copy(to, from, stream);
}

TEST(a_module_class) {
    set_up();
    const rms_module_class copier = {
        .size = sizeof copier, .name = "Copy", .forward = copy_forward};
    rms_module *module = NULL;
    OK(rms_module_new(FENCED(copier), cpu, NULL, &module));
    OK(rms_module_forward(module, x, out, NULL));
    CHECK(last_is(4));
    rms_module_release(module);
}

TEST(the_files_that_each_release_wrote) {
    static const char *const paths[] = {
        RELEASES "/0.1.0/folder/model.safetensors", RELEASES "/0.1.0/array.npy",
        RELEASES "/0.2.0/array.safetensors", RELEASES "/0.2.0/array.npy"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        set_up();
        rms_file *file = NULL;
        rms_tensor *tensor = NULL;
        OK(rms_file_open(paths[i], &file));
        OK(rms_file_load(file, NULL, cpu, RMS_F32, &tensor));
        OK(rms_tensor_read(tensor, results, RMS_F32, 4, NULL));
        for (int k = 0; k < 4; k++) CHECK(results[k] == values[k]);
        rms_tensor_release(tensor);
        rms_file_release(file);
    }
}

/* What follows needs the headers of 0.2.0 or later. */
#if RMS_ABI_MINOR >= 1
#include <rmsnorm/explain.h>

TEST(conventions_and_a_model_folder) {
    set_up();
    const rms_convention gemma = {.weight_offset = 1};
    CHECK(rms_convention_output_dtype(FENCED(gemma), RMS_BF16, RMS_F32) == RMS_BF16);
    CHECK(rms_convention_early_rounding(FENCED(gemma), RMS_BF16, RMS_F32) == RMS_DTYPE_NONE);
    rms_model *model = NULL;
    rms_module *norm = NULL;
    OK(rms_model_open(RELEASES "/0.1.0/folder", &model));
    OK(rms_model_load(model, "model.norm", FENCED(gemma), cpu, &norm));
    OK(rms_module_forward(norm, x, out, NULL));
    CHECK(last_is(5 * 1.460593));

    const rms_convention llama = rms_model_layer(model, 0)->convention;
    CHECK(llama.eps == 1e-6 && llama.rounding == RMS_ROUND_TO_INPUT);
    OK(rms_norm_set_convention(norm, FENCED(llama)));
    OK(rms_module_forward(norm, x, out, NULL));
    CHECK(last_is(4 * 1.460593));
    rms_module_release(norm);
    rms_model_release(model);
}

TEST(a_cross_check_and_a_conformance_case) {
    set_up();
    rms_device *plugin = NULL;
    OK(rms_device_open(PLUGIN, &plugin));
    rms_check_args args = rms_check_defaults(cpu, plugin);
    args.x = args.weight = x;
    static const rms_check_report blank_check;
    rms_check_report *checked = (rms_check_report *)FENCED(blank_check);
    OK(rms_check(FENCED(args), checked));
    CHECK(checked->passed && checked->outputs[RMS_CHECK_DWEIGHT].between.count == 4);

    static const rms_conform_report blank_conform;
    rms_conform_report *conformed = (rms_conform_report *)FENCED(blank_conform);
    const rms_conform_args one_case = {.size = sizeof one_case, .case_number = 100, .device = cpu};
    OK(rms_conform_with(FENCED(one_case), conformed));
    CHECK(conformed->conforms && conformed->passed == 1);
    rms_device_release(plugin);
}

TEST(a_call_as_data) {
    set_up();
    rms_args args = rms_args_defaults();
    args.tensors[RMS_X] = args.tensors[RMS_WEIGHT] = x;
    OK(rms_args_follow(&args, rms_convention_named("gemma")));
    args.options[RMS_GROUPS] = 2;
    OK(rms_resolve(&args));
    CHECK(args.dtypes[RMS_Y] == RMS_F32 && args.options[RMS_AXIS] == -1);
    args.tensors[RMS_Y] = out;
    OK(rms_scratch_size(FENCED(args), &args.scratch_size));
    OK(rms_run(FENCED(args)));
    CHECK(last_is(5 * 4 / sqrt(12.5)));

    CHECK(strcmp(rms_roles[RMS_DX].field.name, "dx") == 0 && rms_roles[RMS_DX].is_output);
    CHECK(rms_roles[RMS_DX].field.in_args[RMS_BACKWARD] && rms_roles[RMS_DX].like == RMS_X);
    CHECK(strcmp(rms_options[RMS_EPS].field.name, "eps") == 0 && *rms_options[RMS_EPS].about);
    CHECK(strcmp(rms_options[RMS_GATE_ORDER].choices[RMS_GATE_BEFORE], "before") == 0);
}

TEST(an_explanation) {
    set_up();
    rms_forward_args theirs = rms_forward_defaults(x, NULL, out);
    OK(rms_forward(&theirs));
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = x;
    call.tensors[RMS_Y] = out;
    const rms_explain_args args = {.size = sizeof args, .call = &call};
    static const rms_explanation blank;
    rms_explanation *found = (rms_explanation *)FENCED(blank);
    OK(rms_explain(FENCED(args), found));
    CHECK(found->passed);
    theirs.eps = 0.5;
    OK(rms_forward(&theirs));
    OK(rms_explain(FENCED(args), found));
    CHECK(!found->passed && *found->cause && found->wrong[RMS_Y] > 0);
}
#endif
