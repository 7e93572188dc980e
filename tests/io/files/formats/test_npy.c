#include <unistd.h>

#include "fixtures.h"

static const float floats[] = {1, 2, 3, 4, 5, 6};
#define HEADER(descr, order, shape)                                                                \
    "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }\n"
#define PLAIN HEADER("'<f4'", "False", "(2, 3)")

TEST(every_version_and_spelling_is_read) {
    static const char *const headers[] = {
        PLAIN,
        "{'shape':(2,3),'fortran_order':False,'descr':'f4'}",
        " { \"fortran_order\" : False , \"descr\" : \"=f4\" , \"shape\" : ( 2 , 3 , ) }   \n",
        HEADER("'<f4'", "False", "(2L, 3L)"),
    };
    for (int version = 1; version <= 3; version++) {
        for (size_t i = 0; i < COUNT(headers); i++) {
            put_npy("f", version, headers[i], floats, sizeof floats);
            CHECK_THAT(file_is_counting("f", NULL, RMS_F32, "[2, 3]"), "%d %s", version,
                       headers[i]);
        }
    }
    FAILS(try_file("f", "x"), RMS_ERROR_NOT_FOUND, "has no name, so leave out 'x'");
}

static void put_2x3x4(rms_dtype dtype, bool big_endian, bool fortran) {
    const int64_t size = rms_dtype_size(dtype);
    double values[24];
    uint8_t bytes[sizeof values];
    for (int i = 0; i < 24; i++) {
        const int place = fortran ? i / 12 + 2 * (i / 4 % 3) + 6 * (i % 4) : i;
        rms_store(values, dtype, place, i + 1);
    }
    for (int64_t i = 0; i < 24 * size; i++)
        bytes[big_endian ? i ^ (size - 1) : i] = ((uint8_t *)values)[i];
    char header[128];
    (void)snprintf(header, sizeof header, HEADER("'%cf%d'", "%s", "(2, 3, 4)"),
                   big_endian ? '>' : '<', (int)size, fortran ? "True" : "False");
    put_npy("f", 1, header, bytes, (size_t)(24 * size));
}

TEST(every_dtype_byte_order_and_memory_order_is_read) {
    const rms_dtype dtypes[] = {RMS_F16, RMS_F32, RMS_F64};
    for (size_t i = 0; i < 4 * COUNT(dtypes); i++) {
        put_2x3x4(dtypes[i / 4], i & 1, i & 2);
        CHECK_THAT(file_is_counting("f", NULL, dtypes[i / 4], "[2, 3, 4]"), "case %zu", i);
        rms_tensor *converted = NULL;
        OK(load_file("f", NULL, RMS_BF16, &converted));
        CHECK_THAT(is_counting(converted, RMS_BF16, "[2, 3, 4]"), "case %zu", i);
        rms_tensor_release(converted);
    }
}

TEST(scalars_and_empty_arrays_are_read) {
    put_npy("f", 1, HEADER("'<f4'", "True", "()"), floats, 4);
    CHECK(file_is_counting("f", NULL, RMS_F32, "[]"));
    put_npy("f", 1, HEADER("'<f4'", "True", "(0, 128)"), floats, 0);
    CHECK(file_is_counting("f", NULL, RMS_F32, "[0, 128]"));
}

TEST(what_is_not_a_float_array_is_named) {
    static const char *const cases[][2] = {
        {HEADER("'|V2'", "False", "(12,)"), "bfloat16; use safetensors"},
        {HEADER("'<V2'", "False", "(12,)"), "bfloat16; use safetensors"},
        {HEADER("'<i8'", "False", "(3,)"), "f: it has dtype '<i8'; save it as float16"},
        {HEADER("'|O'", "False", "(3,)"), "a pickle"},
        {HEADER("[('a', '<f4')]", "False", "(6,)"), "a structured array"},
        {HEADER("'<f4'", "False", "(1, 1, 1, 1, 1, 1, 1, 2, 3)"), "9 dimensions; the limit is 8"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        put_npy("f", 1, cases[i][0], floats, sizeof floats);
        FAILS(try_file("f", NULL), RMS_ERROR_UNSUPPORTED, cases[i][1]);
    }
}

TEST(a_malformed_header_is_refused) {
    static const char *const headers[] = {
        "['descr']",
        "{descr: 1}",
        "{'descr",
        "{'descr' '<f4'}",
        "{'a key that is far too long': 1}",
        "{'other': 1}",
        "{'descr': '<f4', 'shape': (2, 3)}",
        "{'descr': '<f4' 'shape': (2, 3), 'fortran_order': False}",
        "{'descr': '<f4', 'descr': '<f8', 'shape': (2, 3), 'fortran_order': False}",
        PLAIN "x",
        HEADER("'<f4'", "0", "(2, 3)"),
        HEADER("'<f4'", "False", "6"),
        HEADER("'<f4'", "False", "(2 3)"),
        HEADER("'<f4'", "False", "(-6,)"),
        HEADER("'<f4'", "False", "(9223372036854775808,)"),
        HEADER("'<f4'", "False", "(99999999999999999999,)"),
    };
    for (size_t i = 0; i < COUNT(headers); i++) {
        put_npy("f", 1, headers[i], floats, sizeof floats);
        FAILS(try_file("f", NULL), RMS_ERROR_FORMAT, "it goes wrong at character");
    }
}

TEST(a_size_that_is_not_the_files_is_refused) {
    static const char *const cases[][2] = {
        {HEADER("'<f4'", "False", "(5,)"), "4 bytes follow its array of shape [5]"},
        {HEADER("'<f4'", "False", "(1000000000000,)"), "cut short"},
        {HEADER("'<f4'", "False", "(4294967296, 4294967296)"), "overflows"},
        {HEADER("'<f4'", "False", "(2305843009213693951,)"), "overflows"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        put_npy("f", 1, cases[i][0], floats, sizeof floats);
        FAILS(try_file("f", NULL), RMS_ERROR_FORMAT, cases[i][1]);
    }
    put_npy("f", 1, PLAIN, floats, sizeof floats);
    for (off_t size = 10 + strlen(PLAIN) + sizeof floats - 1; size > 0; size--) {
        REQUIRE(truncate("f", size) == 0);
        FAILS(try_file("f", NULL), RMS_ERROR_FORMAT, "cut short");
    }
}

TEST(other_versions_and_huge_headers_are_refused) {
    put("f", "\x93NUMPY\0\0\0\0\0\0", 12);
    FAILS(try_file("f", NULL), RMS_ERROR_UNSUPPORTED, "version 0.0");
    put("f", "\x93NUMPY\4\0\0\0\0\0", 12);
    FAILS(try_file("f", NULL), RMS_ERROR_UNSUPPORTED, "version 4.0");
    put("f", "\x93NUMPY\1\1\0\0\0\0", 12);
    FAILS(try_file("f", NULL), RMS_ERROR_UNSUPPORTED, "version 1.1");
    put("f", "\x93NUMPY\2\0\xff\xff\xff\xff", 12);
    FAILS(try_file("f", NULL), RMS_ERROR_FORMAT, "claims 4294967295 bytes; the limit is 65535");
}
