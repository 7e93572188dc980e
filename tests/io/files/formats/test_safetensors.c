/* Reading and writing the safetensors format. */
#include <string.h>
#include <unistd.h>

#include "fixtures/tensor_files.h"

static const float floats[] = {1, 2, 3, 4};

/* A member of a safetensors header, for the first four floats. */
#define MATRIX "'w':{'dtype':'F32','shape':[2,2],'data_offsets':[0,16]}"

TEST(a_header_may_have_white_space_metadata_and_any_length) {
    static const char *const headers[] = {
        "{" MATRIX "}",
        "{" MATRIX "} ",
        " \t\r\n{" MATRIX "}\n  ",
        "{'__metadata__':{'format':'pt','note':'\\u0000 \\\\ \\' [[[,'}," MATRIX "}",
        "{'__metadata__':null,'w':{'data_offsets':[0,16],'new':1,'shape':[2,2],'dtype':'F32'}}",
    };
    for (size_t i = 0; i < COUNT(headers); i++) {
        write_safetensors("f", headers[i], floats, 16);
        CHECK_THAT(file_is_counting("f", NULL, RMS_F32, "[2, 2]"), "%s", headers[i]);
    }
}

TEST(a_length_that_spells_a_pickles_magic_is_still_a_length) {
    enum { LENGTH = 0x0280 }; /* a pickle starts with the bytes 0x80 and 0x02 */
    char header[LENGTH + 1];
    (void)snprintf(header, sizeof header, "%-*s", LENGTH, "{" MATRIX "}");
    write_safetensors("f", header, floats, sizeof floats);
    CHECK(file_is_counting("f", "w", RMS_F32, "[2, 2]"));
}

TEST(empty_scalar_and_foreign_tensors_lie_beside_a_weight) {
    /* From byte 1 on, these are 1 and 2 in bf16, and then 1 in f16. */
    const uint8_t data[17] = {9, 0x80, 0x3f, 0x00, 0x40, 0x00, 0x3c};
    write_safetensors("f",
                      "{'fp8':{'dtype':'F8_E4M3','shape':[1],'data_offsets':[0,1]},"
                      "'w':{'dtype':'BF16','shape':[2],'data_offsets':[1,5]},"
                      "'scalar':{'dtype':'F16','shape':[],'data_offsets':[5,7]},"
                      "'empty':{'dtype':'F64','shape':[0,3],'data_offsets':[5,5]},"
                      "'fp4':{'dtype':'F4','shape':[2],'data_offsets':[7,8]},"
                      "'mask':{'dtype':'BOOL','shape':[1],'data_offsets':[8,9]},"
                      "'future':{'dtype':'Q3','shape':[99],'data_offsets':[9,10]},"
                      "'huge':{'dtype':'F256','shape':[99],'data_offsets':[10,11]},"
                      "'ids':{'dtype':'I32','shape':[1],'data_offsets':[11,15]},"
                      "'deep':{'dtype':'F16','shape':[1,1,1,1,1,1,1,1,1],'data_offsets':[15,17]}}",
                      data, sizeof data);
    CHECK(file_is_counting("f", "w", RMS_BF16, "[2]"));
    CHECK(file_is_counting("f", "scalar", RMS_F16, "[]"));
    CHECK(file_is_counting("f", "empty", RMS_F64, "[0, 3]"));
    FAILS(try_loading("f", "fp8"), RMS_ERROR_UNSUPPORTED, "f: tensor 'fp8' has dtype F8_E4M3");
    FAILS(try_loading("f", "deep"), RMS_ERROR_UNSUPPORTED, "9 dimensions; the limit is 8");
    FAILS(try_loading("f", NULL), RMS_ERROR_ARGUMENT,
          "holds 10 tensors, so name one, such as 'deep'");
    FAILS(try_loading("f", "scaler"), RMS_ERROR_NOT_FOUND,
          "no tensor 'scaler'; the nearest: 'scalar'");

    rms_file *file = NULL;
    OK(rms_file_open("f", &file));
    CHECK(rms_file_count(file) == 10 && !rms_file_at(file, 10));
    CHECK(rms_file_at(file, 9) == rms_file_find(file, "w") && !rms_file_at(file, 9)->problem);
    CHECK(strstr(rms_file_find(file, "ids")->problem, "I32"));
    CHECK(rms_file_find(file, "deep")->dtype == RMS_DTYPE_NONE);
    rms_file_release(file);
}

TEST(a_file_may_hold_nothing) {
    write_safetensors("f", "{}", NULL, 0);
    FAILS(try_loading("f", NULL), RMS_ERROR_NOT_FOUND, "holds no tensor");
}

#define FIELDS(dtype, shape, offsets)                                                              \
    "{'dtype':" dtype ",'shape':" shape ",'data_offsets':" offsets "}"

TEST(damage_is_named) {
    static const struct {
        const char *header, *message;
    } cases[] = {
        {"{" MATRIX "," MATRIX "}", "duplicate object key"},
        {"{" MATRIX, "not valid at line 1"},
        {"{" MATRIX "}x", "end of file expected"},
        {"{'\xff':1}", "unable to decode byte 0xff"},
        {" []", "a list, not an object"},
        {"{'w':1}", "tensor 'w': it has no dtype"},
        {"{'w':" FIELDS("'F32'", "4", "[0,16]") "}", "shape is not a list of sizes"},
        {"{'w':" FIELDS("'F32'", "[NaN]", "[0,16]") "}", "shape is not a list of sizes"},
        {"{'w':" FIELDS("'F32'", "[-4]", "[0,16]") "}", "shape is not a list of sizes"},
        {"{'w':" FIELDS("'F32'", "[4.0]", "[0,16]") "}", "shape is not a list of sizes"},
        {"{'w':" FIELDS("'F32'", "[4]", "[16]") "}", "not a start and an end"},
        {"{'w':" FIELDS("'F32'", "[4]", "[-1,15]") "}", "not a start and an end"},
        {"{'w':" FIELDS("'F32'", "[4]", "[16,0]") "}", "not a start and an end"},
        {"{'w':" FIELDS("'X'", "[4]", "[0,9223372036854775807]") "}", "not a start and an end"},
        {"{'w':" FIELDS("'F32'", "[3]", "[0,16]") "}",
         "span 16 bytes, but its shape in F32 takes 12"},
        {"{'w':" FIELDS("'F4'", "[33]", "[0,16]") "}", "takes 16.5"},
        {"{'w':" FIELDS("'F32'", "[4294967296,4294967296]", "[0,0]") "}", "overflows"},
        {"{'w':" FIELDS("'F32'", "[3]", "[4,16]") "}", "'w' follows a gap"},
        {"{'w':" FIELDS("'F32'", "[3]", "[0,12]") "}",
         "4 bytes at its end belong to no tensor; the file is damaged"},
        {"{'v':" FIELDS("'F32'", "[1]", "[12,16]") "," MATRIX "}", "'v' overlaps another"},
        {"{'w':" FIELDS("'F32'", "[1000000000000]", "[0,4000000000000]") "}", "cut short"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        write_safetensors("f", cases[i].header, floats, 16);
        FAILS(try_loading("f", "w"), RMS_ERROR_FORMAT, cases[i].message);
    }
}

TEST(every_truncation_is_called_cut_short) {
    write_safetensors("f", "{" MATRIX "}", floats, 16);
    const off_t whole_size = sizeof(uint64_t) + strlen("{" MATRIX "}") + sizeof floats;
    for (off_t size = whole_size - 1; size > 0; size--) {
        REQUIRE(truncate("f", size) == 0);
        FAILS(try_loading("f", "w"), RMS_ERROR_FORMAT, "cut short");
    }
}

TEST(a_saved_safetensors_file_has_a_padded_header_and_wide_dtypes_first) {
    static const char expected[] =
        "\x78\0\0\0\0\0\0\0"
        "{\"wide\":{\"dtype\":\"F64\",\"shape\":[],\"data_offsets\":[0,8]},"
        "\"half\":{\"dtype\":\"F16\",\"shape\":[1,2],\"data_offsets\":[8,12]}}     "
        "\0\0\0\0\0\0\xf0\x3f" /* 1 in f64 */
        "\0\x3c\0\x40";        /* 1 and 2 in f16 */
    rms_dict *tensors = dict_with(NULL, "half", counting_tensor(RMS_F16, RMS_SHAPE(1, 2)));
    dict_with(tensors, "wide", counting_tensor(RMS_F64, (rms_shape){0}));
    OK(rms_file_save("f.safetensors", tensors));
    CHECK(file_holds_bytes("f.safetensors", expected, sizeof expected - 1));
    rms_dict_release(tensors);
}

TEST(a_saved_name_may_hold_any_character) {
    const char *name = "a \"quoted\"\n\x1b name é";
    rms_dict *tensors = dict_with(NULL, name, counting_tensor(RMS_F16, RMS_SHAPE(1)));
    OK(rms_file_save("f.safetensors", tensors));
    CHECK(file_is_counting("f.safetensors", name, RMS_F16, "[1]"));
    rms_dict_release(tensors);
}
