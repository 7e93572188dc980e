/* Reading one GGUF file: its version, its metadata and the descriptions of its tensors. */
#include <string.h>
#include <unistd.h>

#include "fixtures/gguf.h"

static const float floats[] = {1, 2, 3, 4, 5, 6};

#define REFUSES(words) FAILS(try_loading("f", "w"), RMS_ERROR_FORMAT, words)

/* Ends a header that has announced one tensor. */
static void end_with_matrix(FILE *file) {
    append_description(file, "w", GGML_F32, RMS_SHAPE(2, 3), 0);
    end_gguf(file, floats, sizeof floats);
}

static bool holds_matrix(void) { return file_is_counting("f", "w", RMS_F32, "[2, 3]"); }

static void overwrite(long offset, const void *bytes, size_t size) {
    FILE *file = fopen("f", "r+b");
    REQUIRE(file && fseek(file, offset, SEEK_SET) == 0);
    append_bytes(file, bytes, size);
    close_file(file);
}

static void append_array_start(FILE *file, uint32_t item_type, uint64_t count) {
    append_integer(file, 4, item_type);
    append_integer(file, 8, count);
}

/* --- The start --- */

TEST(versions_2_and_3_are_read) {
    end_with_matrix(begin_gguf("f", 1, 0));
    CHECK(holds_matrix());
    overwrite(4, "\2", 1);
    CHECK(holds_matrix());
    overwrite(4, "\1", 1);
    REFUSES("GGUF of version 1; only 2 and 3");
    overwrite(4, "\4", 1);
    REFUSES("GGUF of version 4;");
}

TEST(raw_elements_may_spell_the_magic) {
    write_file("f", "GGUF\0\0\x80\x3f", 8);
    rms_file *file = NULL;
    OK(rms_file_open_as("f", RMS_F32, &RMS_SHAPE(2), &file));
    CHECK(rms_file_count(file) == 1 && rms_file_at(file, 0)->shape.dims[0] == 2);
    rms_file_release(file);
}

TEST(a_big_endian_file_is_swapped_and_its_bf16_is_refused) {
    char bytes[68] = "GGUF\0\0\0\3"
                     "\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\0" /* one tensor and no key */
                     "\0\0\0\0\0\0\0\1w"
                     "\0\0\0\1\0\0\0\0\0\0\0\2" /* a shape of [2] */
                     "\0\0\0\1";                /* F16 */
    enum { TYPE = 48, DATA = 64 };
    bytes[DATA] = 0x3c;
    bytes[DATA + 2] = 0x40;
    write_file("f", bytes, sizeof bytes);
    CHECK(file_is_counting("f", "w", RMS_F16, "[2]"));
    overwrite(TYPE, &(char){GGML_BF16}, 1);
    FAILS(try_loading("f", "w"), RMS_ERROR_UNSUPPORTED, "its byte order is not certain");
}

TEST(a_file_that_is_cut_short_anywhere_says_so) {
    FILE *file = begin_gguf("f", 1, 4);
    append_model_keys(file, "llama", 1);
    append_key(file, "numbers", GGUF_ARRAY, 0, 0);
    append_array_start(file, GGUF_U16, 1);
    append_integer(file, 2, 7);
    append_key(file, "strings", GGUF_ARRAY, 0, 0);
    append_array_start(file, GGUF_STRING, 2);
    append_string(file, "a token that is longer than a length");
    append_string(file, "another");
    append_description(file, "w", GGML_F32, RMS_SHAPE(2, 3), 0);
    const long size = (ftell(file) + 31) / 32 * 32 + (long)sizeof floats;
    end_gguf(file, floats, sizeof floats);
    CHECK(holds_matrix());
    for (long left = size - 1; left > 0; left--) {
        REQUIRE(truncate("f", left) == 0);
        REFUSES("cut short");
    }
}

TEST(counts_past_the_limits_are_refused_at_once) {
    close_file(begin_gguf("f", 100001, 0));
    REFUSES("claims 100001 tensors; the limit is 100000");
    close_file(begin_gguf("f", 0, UINT64_MAX));
    REFUSES("claims 18446744073709551615 keys; the limit is 100000");
}

/* --- The metadata --- */

TEST(values_that_we_do_not_keep_are_skipped) {
    enum { TOKENS = 3000 }; /* several times the cursor's buffer */
    char chat_template[20000] = {0};
    memset(chat_template, '{', sizeof chat_template - 1);
    FILE *file = begin_gguf("f", 1, 7);
    append_string_key(file, "template", chat_template);
    append_string_key(file, "not UTF-8 \xff", "\xff");
    append_key(file, "with a zero", GGUF_STRING, 8, 1);
    append_integer(file, 1, 0);
    append_key(file, "huge", GGUF_U64, 8, UINT64_MAX);
    append_key(file, "nan", GGUF_F32, 4, 0x7fc00000);
    append_key(file, "infinity", GGUF_F64, 8, 0x7ff0000000000000);
    append_key(file, "nested", GGUF_ARRAY, 0, 0);
    append_array_start(file, GGUF_ARRAY, 2);
    append_array_start(file, GGUF_I8, 0);
    append_array_start(file, GGUF_STRING, TOKENS);
    for (int i = 0; i < TOKENS; i++) append_string(file, i % 2 ? "token" : "a");
    end_with_matrix(file);
    CHECK(holds_matrix());
}

static void write_one_key(const char *key, uint32_t type, size_t bytes, uint64_t bits) {
    FILE *file = begin_gguf("f", 1, 1);
    append_key(file, key, type, bytes, bits);
    end_with_matrix(file);
}

TEST(a_damaged_key_is_refused) {
    write_one_key("k", 13, 1, 0);
    REFUSES("key 'k': 13 is not a type of value");
    write_one_key("k", GGUF_STRING, 8, UINT64_MAX);
    REFUSES("key 'k': its header claims more than the limit of 250000000 bytes");
    write_one_key("", GGUF_I8, 1, 0);
    REFUSES("a key is empty or has a zero byte");
    write_one_key("key", GGUF_I8, 1, 0);
    overwrite(33, "", 1);
    REFUSES("a key is empty or has a zero byte");
    overwrite(24, &(uint64_t){1024}, 8);
    REFUSES("a key claims 1024 bytes; the limit is 1023");

    FILE *file = begin_gguf("f", 1, 2);
    append_string_key(file, "k", "a");
    append_string_key(file, "k", "b");
    end_with_matrix(file);
    REFUSES("it has the key 'k' twice");
}

TEST(an_array_past_the_limits_is_refused_even_in_a_large_file) {
    FILE *file = begin_gguf("f", 1, 1);
    append_key(file, "k", GGUF_ARRAY, 0, 0);
    append_array_start(file, GGUF_STRING, 250000000 / 8);
    close_file(file);
    REQUIRE(truncate("f", 10000000000) == 0);
    REFUSES("more than the limit of 250000000 bytes");

    for (int depth = 8; depth <= 9; depth++) {
        file = begin_gguf("f", 1, 1);
        append_key(file, "k", GGUF_ARRAY, 0, 0);
        for (int level = 1; level < depth; level++) append_array_start(file, GGUF_ARRAY, 1);
        append_array_start(file, GGUF_I8, 0);
        end_with_matrix(file);
        if (depth == 8) CHECK(holds_matrix());
    }
    REFUSES("deeper than the limit of 8 levels");
}

TEST(the_alignment_places_the_data) {
    FILE *file = begin_gguf("f", 1, 1);
    append_key(file, "general.alignment", GGUF_U32, 4, 256);
    append_description(file, "w", GGML_F32, RMS_SHAPE(2, 3), 256);
    REQUIRE(fseek(file, 512, SEEK_SET) == 0);
    end_gguf(file, floats, sizeof floats);
    CHECK(holds_matrix());

    write_one_key("general.alignment", GGUF_U32, 4, 24);
    REFUSES("not a power of 2");
    write_one_key("general.alignment", GGUF_U32, 4, 0);
    REFUSES("general.alignment is not an integer from 1 to");
    write_one_key("general.alignment", GGUF_I8, 1, 0x80);
    REFUSES("general.alignment is not an integer from 1 to");
    write_one_key("general.alignment", GGUF_F32, 4, 0x42000000);
    REFUSES("general.alignment is not an integer from 1 to");
}

/* --- The tensors --- */

TEST(tensors_that_cannot_be_loaded_lie_beside_those_that_can) {
    const struct {
        uint16_t bf16[16], f16[16];
        double f64[4];
    } data = {{0x3f80, 0x4000}, {0x3c00}, {1, 2, 3, 4}};
    FILE *file = begin_gguf("f", 8, 0);
    append_description(file, "f64", GGML_F64, RMS_SHAPE(2, 1, 2), 64);
    append_description(file, "bf16", GGML_BF16, RMS_SHAPE(2), 0);
    append_description(file, "scalar", GGML_F16, (rms_shape){0}, 32);
    append_description(file, "empty", GGML_F32, RMS_SHAPE(0, 3), 32);
    append_description(file, "quantized", GGML_Q4_K, RMS_SHAPE(256), 96);
    append_description(file, "withdrawn", 4, RMS_SHAPE(32), 96);
    append_description(file, "future", 999, RMS_SHAPE(32), 96);
    append_string(file, "deep");
    append_integer(file, 4, 9);
    for (int axis = 0; axis < 9; axis++) append_integer(file, 8, 1);
    append_integer(file, 4, GGML_F32);
    append_integer(file, 8, 96);
    end_gguf(file, &data, sizeof data);

    CHECK(file_is_counting("f", "f64", RMS_F64, "[2, 1, 2]"));
    CHECK(file_is_counting("f", "bf16", RMS_BF16, "[2]"));
    CHECK(file_is_counting("f", "scalar", RMS_F16, "[]"));
    CHECK(file_is_counting("f", "empty", RMS_F32, "[0, 3]"));
    FAILS(try_loading("f", "quantized"), RMS_ERROR_UNSUPPORTED, "'quantized' has type Q4_K, not");
    FAILS(try_loading("f", "withdrawn"), RMS_ERROR_UNSUPPORTED, "has the unknown type 4,");
    FAILS(try_loading("f", "future"), RMS_ERROR_UNSUPPORTED, "has the unknown type 999,");
    FAILS(try_loading("f", "deep"), RMS_ERROR_UNSUPPORTED, "has 9 dimensions; the limit is 8");
}

TEST(a_damaged_description_is_refused) {
    const int64_t huge = INT64_C(1) << 60;
    const struct {
        const char *name;
        rms_shape shape;
        uint64_t offset;
        const char *message;
    } cases[] = {
        {"v", RMS_SHAPE(-1), 64, "tensor 'v': it has a negative dimension"},
        {"v", RMS_SHAPE(huge, 2), 64, "tensor 'v': the size of its shape overflows"},
        {"v", RMS_SHAPE(1), 68, "its offset 68 is too large, or is not a multiple of 32"},
        {"v", RMS_SHAPE(1), UINT64_C(1) << 63, "is too large"},
        {"v", RMS_SHAPE(1), INT64_MAX - 31, "the end of tensor 'v' overflows"},
        {"v", RMS_SHAPE(huge), UINT64_C(1) << 62, "the end of tensor 'v' overflows"},
        {"v", RMS_SHAPE(huge), 64, "it is cut short"},
        {"v", RMS_SHAPE(1), 32, "tensor 'v' overlaps another"},
        {"w", RMS_SHAPE(1), 64, "it has two tensors named 'w'"},
        {"", RMS_SHAPE(1), 64, "a tensor's name is empty"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        FILE *file = begin_gguf("f", 2, 0);
        append_description(file, "w", GGML_F32, RMS_SHAPE(9), 0);
        append_description(file, cases[i].name, GGML_F32, cases[i].shape, cases[i].offset);
        end_gguf(file, (const float[17]){0}, 17 * sizeof(float));
        REFUSES(cases[i].message);
    }
}
