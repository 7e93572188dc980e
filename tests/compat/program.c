/* A program as 0.1.0's headers build it. Each struct that it hands over ends at a page that cannot
 * be touched, so a library that takes it for a longer one crashes. */
#include <math.h>
#include <rmsnorm/check.h>
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <rmsnorm/plugin.h>
#include <sys/mman.h>

#include "suite.h"

_Static_assert(RMS_ABI_MINOR == 0, "these are not 0.1.0's headers");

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

static void set_scene(void) {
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
    set_scene();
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
    set_scene();
    const rms_module_class copier = {
        .size = sizeof copier, .name = "Copy", .forward = copy_forward};
    rms_module *module = NULL;
    OK(rms_module_new(FENCED(copier), cpu, NULL, &module));
    OK(rms_module_forward(module, x, out, NULL));
    CHECK(last_is(4));
    rms_module_release(module);
}

TEST(the_files_that_it_wrote) {
    static const char *const paths[] = {RELEASED "/folder/model.safetensors",
                                        RELEASED "/array.npy"};
    for (int i = 0; i < 2; i++) {
        set_scene();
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
