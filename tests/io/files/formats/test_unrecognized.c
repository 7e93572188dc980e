/* Files that people mistake for tensor files. The error must say what they are. */
#include "fixtures/tensor_files.h"

TEST(other_files_are_named) {
    static const struct {
        const char *bytes;
        size_t size;
        const char *message;
    } cases[] = {
        {"version https://git-lfs.github.com/spec/v1\n", 43, "a Git LFS pointer"},
        {"PK\3\4\0\0\10\10\0\0\0\0", 12, "a zip archive"},
        {"PK\5\6\0\0\0\0\0\0\0\0", 12, "a zip archive"},
        {"\x80\2\x8a\nl\xfc\x9c\x46\xf9 j", 11, "a Python pickle"},
        {"\x80\4\x95\5\0\0\0\0\0\0\0]", 12, "a Python pickle"},
        {"tjgg\3\0\0\0\0\0", 10, "formats that ggml had before GGUF"},
        {"\x80\1 no pickle", 12, "not a safetensors, .npy or GGUF"},
        {"\x80\6 no pickle", 12, "not a safetensors, .npy or GGUF"},
        {"", 0, "it is empty"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        write_file("f", cases[i].bytes, cases[i].size);
        FAILS(try_loading("f", NULL), RMS_ERROR_FORMAT, cases[i].message);
    }
}
