#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixtures.h"

static const float floats[] = {1, 2, 3, 4};
#define W "'w':{'dtype':'F32','shape':[2,2],'data_offsets':[0,16]}"

TEST(header_may_have_white_space_metadata_and_any_length) {
    static const char *const headers[] = {
        "{" W "}",
        "{" W "} ",
        " \t\r\n{" W "}\n  ",
        "{'__metadata__':{'format':'pt','note':'\\u0000 \\\\ \\' [[[,'}," W "}",
        "{'__metadata__':null,'w':{'data_offsets':[0,16],'new':1,'shape':[2,2],'dtype':'F32'}}",
    };
    for (size_t i = 0; i < COUNT(headers); i++) {
        put_safetensors("f", headers[i], floats, 16);
        CHECK_THAT(file_is_counting("f", NULL, RMS_F32, "[2, 2]"), "%s", headers[i]);
    }
}

static void put_padded(const char *start, size_t length, char padding, const char *end) {
    char *header = calloc(length + 1, 1);
    REQUIRE(header);
    memset(header, padding, length);
    memcpy(header, start, strlen(start)); /* NOLINT(bugprone-not-null-terminated-result) */
    memcpy(header + length - strlen(end), end, strlen(end) + 1);
    put_safetensors("f", header, floats, 16);
    free(header);
}

TEST(a_length_that_spells_a_pickles_magic_is_still_a_length) {
    put_padded("{" W "}", 0x0280, ' ', "");
    CHECK(file_is_counting("f", "w", RMS_F32, "[2, 2]"));
}

TEST(brackets_in_a_long_string_do_not_count_as_nesting) {
    put_padded("{" W ",'__metadata__':{'note':'\\'", 100000, '[', "'}}");
    CHECK(file_is_counting("f", "w", RMS_F32, "[2, 2]"));
}

TEST(empty_scalar_and_foreign_tensors_lie_beside_a_weight) {
    const uint8_t data[17] = {9, 0x80, 0x3f, 0x00, 0x40, 0x00, 0x3c};
    put_safetensors("f",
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
    FAILS(try_file("f", "fp8"), RMS_ERROR_UNSUPPORTED, "f: tensor 'fp8' has dtype F8_E4M3");
    FAILS(try_file("f", "deep"), RMS_ERROR_UNSUPPORTED, "9 dimensions; the limit is 8");
    FAILS(try_file("f", NULL), RMS_ERROR_ARGUMENT, "holds 10 tensors, so name one, such as 'deep'");
    FAILS(try_file("f", "scaler"), RMS_ERROR_NOT_FOUND,
          "no tensor 'scaler'; the nearest: 'scalar'");

    rms_file *file = NULL;
    OK(rms_file_open("f", &file));
    CHECK(rms_file_count(file) == 10 && !rms_file_at(file, 10));
    CHECK(rms_file_at(file, 9) == rms_file_find(file, "w") && !rms_file_at(file, 9)->problem);
    CHECK(strstr(rms_file_find(file, "ids")->problem, "I32"));
    CHECK(rms_file_find(file, "deep")->dtype == RMS_DTYPE_NONE);
    rms_file_release(file);
}

TEST(loading_can_convert) {
    rms_tensor *tensor = NULL;
    put_safetensors("f", "{" W "}", floats, 16);
    OK(load_file("f", "w", RMS_BF16, &tensor));
    CHECK(is_counting(tensor, RMS_BF16, "[2, 2]"));
    rms_tensor_release(tensor);
    FAILS(try_file("f", "v"), RMS_ERROR_NOT_FOUND, "the nearest: 'w'");
}

TEST(a_file_may_hold_nothing) {
    put_safetensors("f", "{}", NULL, 0);
    FAILS(try_file("f", NULL), RMS_ERROR_NOT_FOUND, "holds no tensor");
}

#define FIELDS(dtype, shape, span) "{'dtype':" dtype ",'shape':" shape ",'data_offsets':" span "}"

TEST(damage_is_named) {
    static const char *const cases[][2] = {
        {"{" W "," W "}", "duplicate object key"},
        {"{" W, "not valid at line 1"},
        {"{" W "}x", "end of file expected"},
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
        {"{'w':" FIELDS("'F32'", "[3]", "[0,12]") "}", "4 bytes at its end belong to no tensor"},
        {"{'v':" FIELDS("'F32'", "[1]", "[12,16]") "," W "}", "'v' overlaps another"},
        {"{'w':" FIELDS("'F32'", "[1000000000000]", "[0,4000000000000]") "}", "cut short"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        put_safetensors("f", cases[i][0], floats, 16);
        FAILS(try_file("f", "w"), RMS_ERROR_FORMAT, cases[i][1]);
    }
}

TEST(every_truncation_is_called_cut_short) {
    put_safetensors("f", "{" W "}", floats, 16);
    for (off_t size = 8 + strlen("{" W "}") + 15; size > 0; size--) {
        REQUIRE(truncate("f", size) == 0);
        FAILS(try_file("f", "w"), RMS_ERROR_FORMAT, "cut short");
    }
}

TEST(a_file_that_shrinks_while_open_is_an_error) {
    rms_file *file = NULL;
    rms_tensor *tensor = NULL;
    put_safetensors("f", "{" W "}", floats, 16);
    OK(rms_file_open("f", &file));
    REQUIRE(truncate("f", 8) == 0);
    FAILS(rms_file_load(file, "w", host(), RMS_F64, &tensor), RMS_ERROR_FORMAT, "cut short");
    CHECK(!tensor);
    rms_file_release(file);
}

TEST(a_long_run_of_white_space_is_read) {
    put_padded("{'a  b':" FIELDS("'F32'", "[4]", "[0,16]"), 2000000, '\n', "}");
    CHECK(file_is_counting("f", "a  b", RMS_F32, "[4]"));
}

TEST(limits_are_refused) {
    put_padded("{'w':", 37, '[', "");
    FAILS(try_file("f", "w"), RMS_ERROR_FORMAT, "deeper than the limit of 32");
    put_padded("{'w':", 1000005, ',', "");
    FAILS(try_file("f", "w"), RMS_ERROR_FORMAT, "more values than the limit of 1000000");
    put("f", "\x01\xe1\xf5\x05\0\0\0\0{", 9);
    FAILS(try_file("f", "w"), RMS_ERROR_FORMAT, "claims 100000001 bytes; the limit is 100000000");
}

TEST(other_files_are_named) {
    static const struct {
        const char *bytes;
        size_t size;
        const char *words;
    } cases[] = {
        {"version https://git-lfs.github.com/spec/v1\n", 43, "a Git LFS pointer"},
        {"PK\3\4\0\0\10\10\0\0\0\0", 12, "a zip archive"},
        {"PK\5\6\0\0\0\0\0\0\0\0", 12, "a zip archive"},
        {"\x80\2\x8a\nl\xfc\x9c\x46\xf9 j", 11, "a Python pickle"},
        {"\x80\4\x95\5\0\0\0\0\0\0\0]", 12, "a Python pickle"},
        {"GGUF\3\0\0\0\0\0", 10, "a GGUF file"},
        {"\x80\1 no pickle", 12, "neither a safetensors nor a .npy"},
        {"\x80\6 no pickle", 12, "neither a safetensors nor a .npy"},
        {"", 0, "it is empty"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        put("f", cases[i].bytes, cases[i].size);
        FAILS(try_file("f", NULL), RMS_ERROR_FORMAT, cases[i].words);
    }
    REQUIRE(mkfifo("pipe", 0600) == 0);
    FAILS(try_file("pipe", NULL), RMS_ERROR_IO, "a pipe");
    FAILS(try_file(".", NULL), RMS_ERROR_IO, "a folder");
    FAILS(try_file("", NULL), RMS_ERROR_NOT_FOUND, "the empty path: cannot open it");
    FAILS(try_file("absent", NULL), RMS_ERROR_NOT_FOUND, "absent: cannot open it: No such file");
}

TEST(null_arguments_are_refused) {
    rms_file *file = NULL;
    rms_tensor *tensor = NULL;
    put_safetensors("f", "{" W "}", floats, 16);
    FAILS(rms_file_open(NULL, &file), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_file_open("f", NULL), RMS_ERROR_ARGUMENT, "NULL");
    OK(rms_file_open("f", &file));
    FAILS(rms_file_load(NULL, "w", host(), RMS_F32, &tensor), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_file_load(file, "w", NULL, RMS_F32, &tensor), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_file_load(file, "w", host(), RMS_F32, NULL), RMS_ERROR_ARGUMENT, "NULL");
    rms_file_release(file);
}
