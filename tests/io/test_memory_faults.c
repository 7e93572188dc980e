/* Runs out of memory at every allocation of each operation, ours and Jansson's alike. The operation
 * must then fail with RMS_ERROR_MEMORY, leak nothing, and leave no file behind.
 *
 * Every JSON token here has at most 15 bytes. For a longer one, Jansson 2.14 grows a buffer and
 * ignores a failure to do so. io/support/json.c guards against that, and tests/cli tests the guard
 * under a real limit on memory. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

#include "fixtures/gguf.h"

enum { NEVER = -1 };

static long allocations; /* since the operation started */
static long live_allocations;
static long first_failure = NEVER; /* the index of the allocation that fails */
static bool keeps_failing;         /* whether all later ones fail too */

static bool should_fail(long index) {
    if (first_failure == NEVER) return false;
    return keeps_failing ? index >= first_failure : index == first_failure;
}

static void *allocate(size_t bytes, size_t alignment) {
    if (should_fail(allocations++)) {
        errno = ENOMEM;
        return NULL;
    }
    void *memory = NULL;
    if (posix_memalign(&memory, alignment, bytes) == 0) live_allocations++;
    return memory;
}

static void *allocate_json(size_t bytes) { return allocate(bytes, _Alignof(max_align_t)); }

static void release(void *memory) {
    live_allocations--;
    free(memory);
}

__attribute__((constructor)) static void replace_allocators(void) {
    rms_set_allocator(&(rms_allocator){allocate, release});
    json_set_alloc_funcs(allocate_json, release);
}

static void fail_allocation(rms_status (*operation)(void), long index, bool and_later_ones) {
    const long live_before = live_allocations;
    const size_t files_before = count_files();
    allocations = 0;
    first_failure = index;
    keeps_failing = and_later_ones;
    const rms_status status = operation();
    first_failure = NEVER;

    FAILS(status, RMS_ERROR_MEMORY, "memory");
    CHECK_THAT(live_allocations == live_before, "failing allocation %ld leaks %ld", index,
               live_allocations - live_before);
    CHECK(count_files() == files_before);
}

static void fail_each_allocation(rms_status (*operation)(void)) {
    OK(operation()); /* the first run also allocates what is kept for later ones */
    allocations = 0;
    OK(operation());
    const long total = allocations;
    CHECK(total > 0);
    for (long index = 0; index < total; index++) {
        fail_allocation(operation, index, false);
        fail_allocation(operation, index, true);
    }
    printf("%ld faults ", 2 * total);
}

static rms_status load_converted(void) {
    rms_tensor *tensor = NULL;
    const rms_status status = load_from_file("f", NULL, RMS_F64, &tensor);
    CHECK(status == RMS_OK ? is_counting(tensor, RMS_F64, "[1, 2]") : !tensor);
    rms_tensor_release(tensor);
    return status;
}

TEST(loading_files) {
    const float floats[] = {1, 2};
    write_safetensors("f", "{'w':{'dtype':'F32','shape':[1,2],'data_offsets':[0,8]}}", floats, 8);
    fail_each_allocation(load_converted);
    write_npy("f", 1, "{'descr':'<f4','fortran_order':True,'shape':(1,2)}", floats, 8);
    fail_each_allocation(load_converted);
}

static rms_status open_raw(void) {
    rms_file *file = NULL;
    const rms_status status = rms_file_open_as("f", RMS_F32, &RMS_SHAPE(3), &file);
    rms_file_release(file);
    return status;
}

TEST(opening_a_raw_file_that_starts_like_a_header) {
    write_file("f", "\xff\0\0\0\0\0\0\0{\0\0", 12);
    fail_each_allocation(open_raw);
}

static rms_status read_converted(void) {
    rms_file *file = NULL;
    rms_tensor *tensor = NULL;
    rms_status status = rms_file_open("f", &file);
    if (status == RMS_OK)
        status = rms_tensor_empty(reference_device(), RMS_F64, RMS_SHAPE(1, 2), &tensor);
    if (status == RMS_OK) status = rms_file_read(file, rms_file_at(file, 0), 0, tensor);
    CHECK(status != RMS_OK || is_counting(tensor, RMS_F64, "[1, 2]"));
    rms_tensor_release(tensor);
    rms_file_release(file);
    return status;
}

TEST(reading_into_a_tensor) {
    write_npy("f", 1, "{'descr':'<f4','fortran_order':True,'shape':(1,2)}", (const float[]){1, 2},
              8);
    fail_each_allocation(read_converted);
}

/* The arguments of save_over_old. */
static rms_dict *tensors;
static const char *output;

static rms_status save_over_old(void) {
    write_file(output, "old", 3);
    const rms_status status = rms_file_save(output, tensors);
    CHECK(file_holds(output, "old") == (status != RMS_OK));
    return status;
}

TEST(saving_files) {
    rms_tensor *base = counting_tensor(RMS_F32, RMS_SHAPE(4)), *view = NULL;
    OK(rms_tensor_view(base, RMS_SHAPE(2), (const int64_t[]){2}, 0, &view));
    tensors = dict_with(NULL, "view", view);
    output = "f.npy";
    fail_each_allocation(save_over_old);
    dict_with(tensors, "base", base);
    output = "f.safetensors";
    fail_each_allocation(save_over_old);
    rms_dict_release(tensors);
}

static rms_status load_layer(void) {
    rms_module *norm = NULL;
    rms_status status = open_model(".");
    if (status == RMS_OK) status = rms_model_load(model, "norm", NULL, reference_device(), &norm);
    CHECK(status == RMS_OK ? rms_norm_eps(norm) == 0.5 : !norm);
    rms_module_release(norm);
    close_model();
    return status;
}

TEST(loading_models) {
    const char *const names[] = {"norm.weight", "v.ln.weight", "b.ln.weight", "b.ln.bias", NULL};
    write_json("config.json", "{'model_type':'llama','rms_norm_eps':0.5}");
    write_weights("shard", names);
    write_json("model.safetensors.index.json",
               "{'weight_map':{'norm.weight':'shard','v.ln.weight':'shard',"
               "'ln.weight':'absent','head':'unused'}}");
    fail_each_allocation(load_layer);

    /* The single file now takes the place of the index. */
    write_weights("model.safetensors", names);
    fail_each_allocation(load_layer);

    write_weights("adapter_model.safetensors", NAMES("v.ln.weight"));
    write_json("adapter_config.json", "{}");
    fail_each_allocation(load_layer);
}

static rms_status load_gguf_layer(void) {
    rms_status status = open_model(PART(1, 2));
    if (status == RMS_OK) status = try_layer("output_norm");
    close_model();
    return status;
}

static rms_status load_from_first_part(void) { return try_loading(PART(1, 2), "new_norm"); }

TEST(loading_gguf) {
    write_gguf_part(PART(1, 2), 1, 2, 3, NAMES("new_norm", "ssm_norm"));
    fail_each_allocation(load_from_first_part); /* the second part is still missing */
    write_gguf_part(PART(2, 2), 2, 2, 3, NAMES("output_norm.weight"));
    fail_each_allocation(load_gguf_layer);
}
