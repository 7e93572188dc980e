/* Loading a whole tensor, and reading a range of one. */
#include "fixtures/tensor_files.h"

static const float floats[] = {1, 2, 3, 4};
static const float tens[] = {10, 20, 30, 40, 50, 60};

/* A member of a safetensors header, for the first four floats. */
#define MATRIX "'w':{'dtype':'F32','shape':[2,2],'data_offsets':[0,16]}"

TEST(loading_can_convert) {
    rms_tensor *tensor = NULL;
    write_safetensors("f", "{" MATRIX "}", floats, 16);
    OK(load_from_file("f", "w", RMS_BF16, &tensor));
    CHECK(is_counting(tensor, RMS_BF16, "[2, 2]"));
    rms_tensor_release(tensor);
    FAILS(try_loading("f", "v"), RMS_ERROR_NOT_FOUND, "the nearest: 'w'");
}

/* Reads elements of the file "f" into a tensor of that shape, and gives its values. */
static rms_status read_part(int64_t first, rms_shape shape, double *values) {
    rms_file *file = NULL;
    rms_tensor *part = counting_tensor(RMS_F64, shape);
    OK(rms_file_open("f", &file));
    const rms_status status = rms_file_read(file, rms_file_at(file, 0), first, part);
    OK(rms_tensor_read(part, values, RMS_F64, rms_tensor_count(part), NULL));
    rms_tensor_release(part);
    rms_file_release(file);
    return status;
}

TEST(a_range_is_read_and_converted) {
    double values[6];
    write_npy("f", 1, "{'descr':'<f4','fortran_order':False,'shape':(2,3)}", tens, sizeof tens);
    OK(read_part(4, RMS_SHAPE(2), values));
    CHECK(values[0] == 50 && values[1] == 60);
    FAILS(read_part(5, RMS_SHAPE(2), values), RMS_ERROR_ARGUMENT, "not within [2, 3]");
    FAILS(read_part(-1, RMS_SHAPE(2), values), RMS_ERROR_ARGUMENT, "not within [2, 3]");
}

TEST(fortran_order_is_read_whole) {
    double values[6];
    write_npy("f", 1, "{'descr':'<f4','fortran_order':True,'shape':(2,3)}", tens, sizeof tens);
    OK(read_part(0, RMS_SHAPE(2, 3), values));
    CHECK(values[0] == 10 && values[1] == 30 && values[3] == 20 && values[5] == 60);
    FAILS(read_part(0, RMS_SHAPE(3), values), RMS_ERROR_UNSUPPORTED, "Fortran order");
}

TEST(only_a_files_own_loadable_entry_is_read) {
    rms_file *file = NULL;
    rms_tensor *part = counting_tensor(RMS_F32, RMS_SHAPE(1));
    write_safetensors("f", "{'i':{'dtype':'I32','shape':[1],'data_offsets':[0,4]}}", tens, 4);
    OK(rms_file_open("f", &file));
    const rms_file_entry copy = *rms_file_at(file, 0);
    FAILS(rms_file_read(file, rms_file_at(file, 0), 0, part), RMS_ERROR_UNSUPPORTED, "I32");
    FAILS(rms_file_read(file, &copy, 0, part), RMS_ERROR_ARGUMENT, "not one of f");
    FAILS(rms_file_read(file, NULL, 0, part), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_file_read(NULL, &copy, 0, part), RMS_ERROR_ARGUMENT, "file is NULL");
    FAILS(rms_file_read(file, &copy, 0, NULL), RMS_ERROR_ARGUMENT, "target is NULL");
    rms_tensor_release(part);
    rms_file_release(file);
}

TEST(null_arguments_are_refused) {
    rms_file *file = NULL;
    rms_tensor *tensor = NULL;
    write_safetensors("f", "{" MATRIX "}", floats, 16);
    FAILS(rms_file_open(NULL, &file), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_file_open("f", NULL), RMS_ERROR_ARGUMENT, "NULL");
    OK(rms_file_open("f", &file));
    FAILS(rms_file_load(NULL, "w", reference_device(), RMS_F32, &tensor), RMS_ERROR_ARGUMENT,
          "NULL");
    FAILS(rms_file_load(file, "w", NULL, RMS_F32, &tensor), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_file_load(file, "w", reference_device(), RMS_F32, NULL), RMS_ERROR_ARGUMENT, "NULL");
    rms_file_release(file);
}
