/* Files that do not say what they hold, so that the caller gives a dtype and a shape. */
#include <string.h>

#include "fixtures/tensor_files.h"

static const float floats[] = {1, 2, 3, 4, 5, 6};

/* Loads the only tensor of the file "f". */
static rms_status load_as(rms_dtype dtype, const rms_shape *shape, rms_tensor **tensor) {
    rms_file *file = NULL;
    rms_status status = rms_file_open_as("f", dtype, shape, &file);
    if (status == RMS_OK)
        status = rms_file_load(file, NULL, reference_device(), RMS_DTYPE_NONE, tensor);
    rms_file_release(file);
    return status;
}

static bool is_counting_as(rms_dtype dtype, const rms_shape *shape, rms_dtype expected_dtype,
                           const char *expected_shape) {
    rms_tensor *tensor = NULL;
    OK(load_as(dtype, shape, &tensor));
    const bool counts = is_counting(tensor, expected_dtype, expected_shape);
    rms_tensor_release(tensor);
    return counts;
}

TEST(raw_elements_take_the_shape_or_its_last_dimensions) {
    rms_tensor *tensor = NULL;
    write_file("f", floats, sizeof floats);
    CHECK(is_counting_as(RMS_F32, &RMS_SHAPE(2, 3), RMS_F32, "[2, 3]"));
    CHECK(is_counting_as(RMS_F32, &RMS_SHAPE(1, 6), RMS_F32, "[1, 6]"));
    CHECK(is_counting_as(RMS_F32, &RMS_SHAPE(5, 6), RMS_F32, "[6]"));
    FAILS(load_as(RMS_BF16, &RMS_SHAPE(2, 3), &tensor), RMS_ERROR_FORMAT,
          "24 bytes are not raw bf16");
    FAILS(load_as(RMS_F32, &RMS_SHAPE(INT64_MAX, 2), &tensor), RMS_ERROR_FORMAT, "not raw");
    FAILS(load_as(RMS_F32, &RMS_SHAPE(-2, -3), &tensor), RMS_ERROR_FORMAT, "not raw");
    FAILS(load_as(RMS_F32, NULL, &tensor), RMS_ERROR_FORMAT, "not a safetensors");
    FAILS(load_as((rms_dtype)7, NULL, &tensor), RMS_ERROR_ARGUMENT, "not valid");
    FAILS(load_as(RMS_F32, &(rms_shape){.rank = 9}, &tensor), RMS_ERROR_ARGUMENT, "not valid");
    FAILS(load_as(RMS_F32, &(rms_shape){.rank = -1}, &tensor), RMS_ERROR_ARGUMENT, "not valid");
}

TEST(raw_elements_may_look_like_a_header) {
    static const char starts[][12] = {"\0\0\0\0\0\0\0\0{", "\xff\0\0\0\0\0\0\0{", "\x80\2",
                                      "\4\0\0\0\0\0\0\0{", "\2\0\0\0\0\0\0\0 ?"};
    for (size_t i = 0; i < COUNT(starts); i++) {
        rms_tensor *tensor = NULL;
        write_file("f", starts[i], sizeof starts[i]);
        OK(load_as(RMS_F32, &RMS_SHAPE(3), &tensor));
        CHECK(memcmp(rms_tensor_data(tensor), starts[i], sizeof starts[i]) == 0);
        rms_tensor_release(tensor);
    }
}

TEST(a_damaged_file_with_a_header_is_not_taken_for_raw_elements) {
    rms_tensor *tensor = NULL;
    static const char header[] = "{'a':{'dtype':'F32','shape':[6],'data_offsets':[0,24]}} ";
    write_safetensors("f", header, floats, 8);
    const rms_shape same_size = RMS_SHAPE((int64_t)(8 + strlen(header) + 8) / 4);
    FAILS(load_as(RMS_F32, &same_size, &tensor), RMS_ERROR_FORMAT, "cut short");
    write_safetensors("f", "{'a'", floats, 8);
    FAILS(load_as(RMS_F32, &RMS_SHAPE(7), &tensor), RMS_ERROR_FORMAT,
          "20 bytes are not raw f32 of shape [7] (28 bytes),");
    FAILS(load_as(RMS_F32, &RMS_SHAPE(7), &tensor), RMS_ERROR_FORMAT, "JSON is not valid");
}

TEST(only_an_untyped_array_takes_the_dtype) {
    static const uint16_t halves[] = {0x3f80, 0x4000, 0x4040}; /* 1, 2 and 3 in bf16 */
    rms_tensor *tensor = NULL;
    write_npy("f", 1, "{'descr':'|V2','fortran_order':False,'shape':(3,)}", halves, sizeof halves);
    CHECK(is_counting_as(RMS_BF16, NULL, RMS_BF16, "[3]"));
    FAILS(load_as(RMS_F32, NULL, &tensor), RMS_ERROR_UNSUPPORTED, "untyped");
    write_npy("f", 1, "{'descr':'<u2','fortran_order':False,'shape':(3,)}", halves, sizeof halves);
    CHECK(is_counting_as(RMS_BF16, NULL, RMS_BF16, "[3]"));
    write_npy("f", 1, "{'descr':'<i2','fortran_order':False,'shape':(3,)}", halves, sizeof halves);
    CHECK(is_counting_as(RMS_BF16, NULL, RMS_BF16, "[3]"));
    write_npy("f", 1, "{'descr':'<i4','fortran_order':False,'shape':(6,)}", floats, sizeof floats);
    FAILS(load_as(RMS_BF16, NULL, &tensor), RMS_ERROR_UNSUPPORTED, "'<i4'");
    write_safetensors("f", "{'a':{'dtype':'F32','shape':[6],'data_offsets':[0,24]}}", floats, 24);
    CHECK(is_counting_as(RMS_BF16, &RMS_SHAPE(2), RMS_F32, "[6]"));
}
