/* Reading and writing NumPy's .npy format. */
#include <string.h>
#include <unistd.h>

#include "fixtures/tensor_files.h"

static const float floats[] = {1, 2, 3, 4, 5, 6};

#define HEADER(descr, fortran_order, shape)                                                        \
    "{'descr': " descr ", 'fortran_order': " fortran_order ", 'shape': " shape ", }\n"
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
            write_npy("f", version, headers[i], floats, sizeof floats);
            CHECK_THAT(file_is_counting("f", NULL, RMS_F32, "[2, 3]"), "%d %s", version,
                       headers[i]);
        }
    }
    FAILS(try_loading("f", "x"), RMS_ERROR_NOT_FOUND, "has no name, so leave out 'x'");
}

/* Writes a counting tensor of shape [2, 3, 4] as the file "f". */
static void write_2x3x4(rms_dtype dtype, bool big_endian, bool fortran_order) {
    enum { ELEMENTS = 24 };
    double stored[ELEMENTS]; /* has room for any dtype */
    for (int i = 0; i < ELEMENTS; i++) {
        const int plane = i / 12, row = i / 4 % 3, column = i % 4;
        rms_store(stored, dtype, fortran_order ? plane + 2 * row + 6 * column : i, i + 1);
    }

    /* The size is a power of two, so the exclusive or reverses the bytes of each element. */
    const int64_t size = rms_dtype_size(dtype);
    uint8_t bytes[sizeof stored];
    for (int64_t i = 0; i < ELEMENTS * size; i++)
        bytes[big_endian ? i ^ (size - 1) : i] = ((uint8_t *)stored)[i];

    char header[128];
    (void)snprintf(header, sizeof header, HEADER("'%cf%d'", "%s", "(2, 3, 4)"),
                   big_endian ? '>' : '<', (int)size, fortran_order ? "True" : "False");
    write_npy("f", 1, header, bytes, (size_t)(ELEMENTS * size));
}

static void check_2x3x4_is_read(rms_dtype dtype, bool big_endian, bool fortran_order) {
    write_2x3x4(dtype, big_endian, fortran_order);
    rms_tensor *converted = NULL;
    OK(load_from_file("f", NULL, RMS_BF16, &converted));
    CHECK_THAT(file_is_counting("f", NULL, dtype, "[2, 3, 4]") &&
                   is_counting(converted, RMS_BF16, "[2, 3, 4]"),
               "%s, big-endian %d, Fortran order %d", rms_dtype_name(dtype), big_endian,
               fortran_order);
    rms_tensor_release(converted);
}

TEST(every_dtype_byte_order_and_memory_order_is_read) {
    const rms_dtype dtypes[] = {RMS_F16, RMS_F32, RMS_F64};
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        for (int big_endian = 0; big_endian <= 1; big_endian++) {
            for (int fortran_order = 0; fortran_order <= 1; fortran_order++)
                check_2x3x4_is_read(dtypes[i], big_endian, fortran_order);
        }
    }
}

TEST(scalars_and_empty_arrays_are_read) {
    write_npy("f", 1, HEADER("'<f4'", "True", "()"), floats, 4);
    CHECK(file_is_counting("f", NULL, RMS_F32, "[]"));
    write_npy("f", 1, HEADER("'<f4'", "True", "(0, 128)"), floats, 0);
    CHECK(file_is_counting("f", NULL, RMS_F32, "[0, 128]"));
}

TEST(what_is_not_a_float_array_is_named) {
    static const struct {
        const char *header, *message;
    } cases[] = {
        {HEADER("'|V2'", "False", "(12,)"), "bfloat16; use safetensors"},
        {HEADER("'<V2'", "False", "(12,)"), "bfloat16; use safetensors"},
        {HEADER("'<i8'", "False", "(3,)"), "f: it has dtype '<i8'; save it as float16"},
        {HEADER("'|O'", "False", "(3,)"), "a pickle"},
        {HEADER("[('a', '<f4')]", "False", "(6,)"), "a structured array"},
        {HEADER("'<f4'", "False", "(1, 1, 1, 1, 1, 1, 1, 2, 3)"), "9 dimensions; the limit is 8"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        write_npy("f", 1, cases[i].header, floats, sizeof floats);
        FAILS(try_loading("f", NULL), RMS_ERROR_UNSUPPORTED, cases[i].message);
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
        write_npy("f", 1, headers[i], floats, sizeof floats);
        FAILS(try_loading("f", NULL), RMS_ERROR_FORMAT, "it goes wrong at character");
    }
}

TEST(a_size_that_is_not_the_files_is_refused) {
    static const struct {
        const char *header, *message;
    } cases[] = {
        {HEADER("'<f4'", "False", "(5,)"), "4 bytes follow its array of shape [5]"},
        {HEADER("'<f4'", "False", "(1000000000000,)"), "cut short"},
        {HEADER("'<f4'", "False", "(4294967296, 4294967296)"), "overflows"},
        {HEADER("'<f4'", "False", "(2305843009213693951,)"), "overflows"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        write_npy("f", 1, cases[i].header, floats, sizeof floats);
        FAILS(try_loading("f", NULL), RMS_ERROR_FORMAT, cases[i].message);
    }
    write_npy("f", 1, PLAIN, floats, sizeof floats);
    const off_t bytes_before_dict = 10;
    const off_t whole_size = bytes_before_dict + (off_t)(strlen(PLAIN) + sizeof floats);
    for (off_t size = whole_size - 1; size > 0; size--) {
        REQUIRE(truncate("f", size) == 0);
        FAILS(try_loading("f", NULL), RMS_ERROR_FORMAT, "cut short");
    }
}

TEST(other_versions_and_huge_headers_are_refused) {
    write_file("f", "\x93NUMPY\0\0\0\0\0\0", 12);
    FAILS(try_loading("f", NULL), RMS_ERROR_UNSUPPORTED, "version 0.0");
    write_file("f", "\x93NUMPY\4\0\0\0\0\0", 12);
    FAILS(try_loading("f", NULL), RMS_ERROR_UNSUPPORTED, "version 4.0");
    write_file("f", "\x93NUMPY\1\1\0\0\0\0", 12);
    FAILS(try_loading("f", NULL), RMS_ERROR_UNSUPPORTED, "version 1.1");
    write_file("f", "\x93NUMPY\2\0\xff\xff\xff\xff", 12);
    FAILS(try_loading("f", NULL), RMS_ERROR_FORMAT, "claims 4294967295 bytes; the limit is 65535");
}

TEST(a_saved_npy_file_has_the_bytes_of_numpys) {
    static const char expected[] = "\x93NUMPY\1\0\x76\0"
                                   "{'descr': '<f2', 'fortran_order': False, 'shape': (2,), }"
                                   "                                                            \n"
                                   "\0\x3c\0\x40"; /* 1 and 2 in f16 */
    rms_dict *tensors = dict_with(NULL, "y", counting_tensor(RMS_F16, RMS_SHAPE(2)));
    OK(rms_file_save("f.npy", tensors));
    CHECK(file_holds_bytes("f.npy", expected, sizeof expected - 1));
    rms_dict_release(tensors);
}
