/* Reading and writing a part of a tensor at a time. */
#include "fixtures.h"

static rms_status read_part(int64_t first, rms_shape shape, double *values) {
    rms_file *file = NULL;
    rms_tensor *part = counting(RMS_F64, shape);
    OK(rms_file_open("f", &file));
    const rms_status status = rms_file_read(file, rms_file_at(file, 0), first, part);
    OK(rms_tensor_read(part, values, RMS_F64, rms_tensor_count(part), NULL));
    rms_tensor_release(part);
    rms_file_release(file);
    return status;
}

static const float stored[] = {10, 20, 30, 40, 50, 60};

TEST(a_range_is_read_and_converted) {
    double values[6];
    put_npy("f", 1, "{'descr':'<f4','fortran_order':False,'shape':(2,3)}", stored, sizeof stored);
    OK(read_part(4, RMS_SHAPE(2), values));
    CHECK(values[0] == 50 && values[1] == 60);
    FAILS(read_part(5, RMS_SHAPE(2), values), RMS_ERROR_ARGUMENT, "not within [2, 3]");
    FAILS(read_part(-1, RMS_SHAPE(2), values), RMS_ERROR_ARGUMENT, "not within [2, 3]");
}

TEST(fortran_order_is_read_whole) {
    double values[6];
    put_npy("f", 1, "{'descr':'<f4','fortran_order':True,'shape':(2,3)}", stored, sizeof stored);
    OK(read_part(0, RMS_SHAPE(2, 3), values));
    CHECK(values[0] == 10 && values[1] == 30 && values[3] == 20 && values[5] == 60);
    FAILS(read_part(0, RMS_SHAPE(3), values), RMS_ERROR_UNSUPPORTED, "Fortran order");
}

TEST(only_a_files_own_sound_entry_is_read) {
    rms_file *file = NULL;
    rms_tensor *part = counting(RMS_F32, RMS_SHAPE(1));
    put_safetensors("f", "{'i':{'dtype':'I32','shape':[1],'data_offsets':[0,4]}}", stored, 4);
    OK(rms_file_open("f", &file));
    const rms_file_entry copy = *rms_file_at(file, 0);
    FAILS(rms_file_read(file, rms_file_at(file, 0), 0, part), RMS_ERROR_UNSUPPORTED, "I32");
    FAILS(rms_file_read(file, &copy, 0, part), RMS_ERROR_ARGUMENT, "not one of f");
    FAILS(rms_file_read(file, NULL, 0, part), RMS_ERROR_ARGUMENT, "NULL");
    rms_tensor_release(part);
    rms_file_release(file);
}

typedef enum mistake { NONE, FAIL, STOP, OVERRUN, OTHER_DTYPE } mistake;

typedef struct producer {
    mistake second_time;
    int calls;
    rms_tensor *narrow[2], *wide, *all;
} producer;

static rms_status next(void *user, const rms_tensor **pieces) {
    producer *p = user;
    const mistake now = p->calls == 1 ? p->second_time : NONE;
    if (now == FAIL) return rms_set_error(RMS_ERROR_DEVICE, "the producer failed");
    if (now == STOP) return RMS_OK;
    pieces[0] = now == OVERRUN ? p->all : p->narrow[p->calls];
    if (p->calls++ == 1) pieces[1] = now == OTHER_DTYPE ? p->narrow[0] : p->wide;
    return RMS_OK;
}

static rms_status save_over_old(mistake second_time) {
    producer p = {second_time, .wide = counting(RMS_F64, RMS_SHAPE(3)),
                  .all = counting(RMS_F16, RMS_SHAPE(2, 3))};
    OK(rms_tensor_view(p.all, RMS_SHAPE(4), NULL, 0, &p.narrow[0]));
    OK(rms_tensor_view(p.all, RMS_SHAPE(2), NULL, 4, &p.narrow[1]));
    rms_dict *outlines = with(with(NULL, "narrow", p.all), "wide", p.wide);
    put("f.safetensors", "old", 3);
    const rms_status status = rms_file_save_pieces("f.safetensors", outlines, next, &p);
    CHECK(file_is("f.safetensors", "old") == (status != RMS_OK) && count_files() == 1);
    rms_tensor_release(p.narrow[0]);
    rms_tensor_release(p.narrow[1]);
    rms_dict_release(outlines);
    return status;
}

TEST(pieces_make_a_whole_file_or_none) {
    clear_folder();
    OK(save_over_old(NONE));
    CHECK(file_is_counting("f.safetensors", "narrow", RMS_F16, "[2, 3]"));
    CHECK(file_is_counting("f.safetensors", "wide", RMS_F64, "[3]"));
    FAILS(save_over_old(FAIL), RMS_ERROR_DEVICE, "the producer failed");
    FAILS(save_over_old(STOP), RMS_ERROR_ARGUMENT, "end before");
    FAILS(save_over_old(OVERRUN), RMS_ERROR_ARGUMENT, "'narrow'");
    FAILS(save_over_old(OTHER_DTYPE), RMS_ERROR_ARGUMENT, "'wide'");
    FAILS(rms_file_save_pieces("f.npy", NULL, NULL, NULL), RMS_ERROR_ARGUMENT, "next is NULL");
}
