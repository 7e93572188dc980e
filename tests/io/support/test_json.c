/* The scan that measures JSON before it is parsed. It is reached through safetensors headers. */
#include <stdlib.h>
#include <string.h>

#include "fixtures/tensor_files.h"

static const float floats[] = {1, 2, 3, 4};

/* A member of a safetensors header, for the first four floats. */
#define MATRIX "'w':{'dtype':'F32','shape':[2,2],'data_offsets':[0,16]}"

/* Writes the file "f", whose header has `length` bytes: `start`, then padding, then `end`. */
static void write_padded_header(const char *start, size_t length, char padding, const char *end) {
    char *header = calloc(length + 1, 1);
    REQUIRE(header);
    memset(header, padding, length);
    memcpy(header, start, strlen(start)); /* NOLINT(bugprone-not-null-terminated-result) */
    memcpy(header + length - strlen(end), end, strlen(end) + 1);
    write_safetensors("f", header, floats, sizeof floats);
    free(header);
}

TEST(brackets_in_a_long_string_do_not_count_as_nesting) {
    write_padded_header("{" MATRIX ",'__metadata__':{'note':'\\'", 100000, '[', "'}}");
    CHECK(file_is_counting("f", "w", RMS_F32, "[2, 2]"));
}

TEST(a_long_run_of_white_space_is_read) {
    write_padded_header("{'a  b':{'dtype':'F32','shape':[4],'data_offsets':[0,16]}", 2000000, '\n',
                        "}");
    CHECK(file_is_counting("f", "a  b", RMS_F32, "[4]"));
}

TEST(a_string_that_is_never_closed_is_a_syntax_error) {
    write_padded_header("{'w", 20, 'x', "");
    FAILS(try_loading("f", "w"), RMS_ERROR_FORMAT, "its JSON is not valid");
    write_padded_header("{'w", 20, 'x', "\\");
    FAILS(try_loading("f", "w"), RMS_ERROR_FORMAT, "its JSON is not valid");
}

TEST(json_beyond_a_limit_is_refused) {
    write_padded_header("{'w':", 37, '[', "");
    FAILS(try_loading("f", "w"), RMS_ERROR_FORMAT, "deeper than the limit of 32");
    write_padded_header("{'w':", 1000005, ',', "");
    FAILS(try_loading("f", "w"), RMS_ERROR_FORMAT, "more values than the limit of 1000000");
    /* This starts with the length 100,000,001. */
    write_file("f", "\x01\xe1\xf5\x05\0\0\0\0{", 9);
    FAILS(try_loading("f", "w"), RMS_ERROR_FORMAT,
          "claims 100000001 bytes; the limit is 100000000");
}
