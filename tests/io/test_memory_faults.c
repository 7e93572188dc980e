/* Each allocation fails in turn, ours and Jansson's: once, and then from there on.
 *
 * Every JSON token here has at most 15 bytes. For a longer one Jansson 2.14 grows a buffer and
 * ignores a failure to; json.c keeps a memory cap from getting that far, which tests/cli tries. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

#include "fixtures.h"

static long calls, fail_at = -1, live;
static bool keep_failing;

static void *allocate(size_t bytes, size_t alignment) {
    const long call = calls++;
    void *memory = NULL;
    if (fail_at >= 0 && (call == fail_at || (keep_failing && call > fail_at))) {
        errno = ENOMEM;
    } else if (posix_memalign(&memory, alignment, bytes) == 0) {
        live++;
    }
    return memory;
}

static void *allocate_json(size_t bytes) { return allocate(bytes, 16); }

static void release(void *memory) {
    live--;
    free(memory);
}

__attribute__((constructor)) static void replace_allocators(void) {
    rms_set_allocator(&(rms_allocator){allocate, release});
    json_set_alloc_funcs(allocate_json, release);
}

static void fail_each(rms_status (*operation)(void)) {
    OK(operation());
    calls = 0;
    OK(operation());
    const long total = calls, live_before = live;
    const size_t files = count_files();
    for (long round = 0; round < 2 * total; round++) {
        calls = 0;
        fail_at = round / 2;
        keep_failing = round % 2;
        const rms_status status = operation();
        fail_at = -1;
        FAILS(status, RMS_ERROR_MEMORY, "memory");
        CHECK_THAT(live == live_before, "call %ld leaks %ld", round / 2, live - live_before);
        CHECK(count_files() == files);
    }
    CHECK(total > 0);
    printf("%ld faults ", 2 * total);
}

static rms_status load_converted(void) {
    rms_tensor *tensor = NULL;
    const rms_status status = load_file("f", NULL, RMS_F64, &tensor);
    CHECK(status == RMS_OK ? is_counting(tensor, RMS_F64, "[1, 2]") : !tensor);
    rms_tensor_release(tensor);
    return status;
}

TEST(loading_files) {
    const float floats[] = {1, 2};
    put_safetensors("f", "{'w':{'dtype':'F32','shape':[1,2],'data_offsets':[0,8]}}", floats, 8);
    fail_each(load_converted);
    put_npy("f", 1, "{'descr':'<f4','fortran_order':True,'shape':(1,2)}", floats, 8);
    fail_each(load_converted);
}

static rms_status read_converted(void) {
    rms_file *file = NULL;
    rms_tensor *tensor = NULL;
    rms_status status = rms_file_open("f", &file);
    if (status == RMS_OK) status = rms_tensor_empty(host(), RMS_F64, RMS_SHAPE(1, 2), &tensor);
    if (status == RMS_OK) status = rms_file_read(file, rms_file_at(file, 0), 0, tensor);
    CHECK(status != RMS_OK || is_counting(tensor, RMS_F64, "[1, 2]"));
    rms_tensor_release(tensor);
    rms_file_release(file);
    return status;
}

TEST(reading_into_a_tensor) {
    put_npy("f", 1, "{'descr':'<f4','fortran_order':True,'shape':(1,2)}", (const float[]){1, 2}, 8);
    fail_each(read_converted);
}

static rms_dict *tensors;
static const char *output;

static rms_status save_over_old(void) {
    put(output, "old", 3);
    const rms_status status = rms_file_save(output, tensors);
    CHECK(file_is(output, "old") == (status != RMS_OK));
    return status;
}

TEST(saving_files) {
    rms_tensor *base = counting(RMS_F32, RMS_SHAPE(4)), *view = NULL;
    OK(rms_tensor_view(base, RMS_SHAPE(2), (const int64_t[]){2}, 0, &view));
    tensors = with(NULL, "view", view);
    output = "f.npy";
    fail_each(save_over_old);
    with(tensors, "base", base);
    output = "f.safetensors";
    fail_each(save_over_old);
    rms_dict_release(tensors);
}

static rms_status load_layer(void) {
    rms_model *model = NULL;
    rms_module *norm = NULL;
    rms_status status = rms_model_open(".", &model);
    if (status == RMS_OK) status = rms_model_load(model, "norm", NULL, host(), &norm);
    CHECK(status == RMS_OK ? rms_norm_eps(norm) == 0.5 : !norm);
    rms_module_release(norm);
    rms_model_release(model);
    return status;
}

TEST(loading_models) {
    const char *const names[] = {"norm.weight", "v.ln.weight", "b.ln.weight", "b.ln.bias", NULL};
    put_json("config.json", "{'model_type':'llama','rms_norm_eps':0.5}");
    put_weights("shard", names);
    put_json("model.safetensors.index.json",
             "{'weight_map':{'norm.weight':'shard','v.ln.weight':'shard',"
             "'ln.weight':'absent','head':'unused'}}");
    fail_each(load_layer);
    put_weights("model.safetensors", names);
    fail_each(load_layer);

    put_weights("adapter_model.safetensors", (const char *const[]){"v.ln.weight", NULL});
    put_json("adapter_config.json", "{}");
    fail_each(load_layer);
}
