#include <sys/stat.h>
#include <unistd.h>

#include "fixtures.h"

/* Releases the dict, and holds rms_file_check_save to the same answer. */
static rms_status save(const char *path, rms_dict *tensors) {
    const size_t before = count_files();
    const rms_status checked = rms_file_check_save(path, tensors);
    CHECK(count_files() == before);
    const rms_status status = rms_file_save(path, tensors);
    CHECK(status == checked);
    CHECK(status == RMS_OK || count_files() == before);
    rms_dict_release(tensors);
    return status;
}

static rms_dict *pair_named(const char *name) {
    return with(NULL, name, counting(RMS_F32, RMS_SHAPE(2)));
}

static struct stat info_of(const char *path) {
    struct stat info;
    REQUIRE(lstat(path, &info) == 0);
    return info;
}

TEST(every_dtype_and_shape_comes_back) {
    const rms_dtype dtypes[] = {RMS_BF16, RMS_F16, RMS_F32, RMS_F64};
    const rms_shape shapes[] = {{0}, {1, {5}}, {2, {0, 4}}, {8, {1, 2, 1, 2, 1, 2, 1, 3}}};
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        for (size_t s = 0; s < COUNT(shapes); s++) {
            const rms_shape_text shape = rms_shape_format(shapes[s]);
            OK(save("f.safetensors", with(NULL, "y", counting(dtypes[d], shapes[s]))));
            CHECK(file_is_counting("f.safetensors", "y", dtypes[d], shape.text));
            if (dtypes[d] == RMS_BF16) continue;
            OK(save("./F.NPY", with(NULL, "y", counting(dtypes[d], shapes[s]))));
            CHECK(file_is_counting("F.NPY", NULL, dtypes[d], shape.text));
        }
    }
}

TEST(the_header_is_padded_and_wide_dtypes_come_first) {
    rms_dict *tensors = with(NULL, "a \"quoted\"\n\x1b name é", counting(RMS_F16, RMS_SHAPE(1)));
    OK(save("f.safetensors", with(tensors, "b", counting(RMS_F64, RMS_SHAPE(1)))));
    CHECK(file_is_counting("f.safetensors", "a \"quoted\"\n\x1b name é", RMS_F16, "[1]"));
    const long data_start = info_of("f.safetensors").st_size - 10;
    double first = 0;
    FILE *file = fopen("f.safetensors", "rb");
    REQUIRE(file && fseek(file, data_start, SEEK_SET) == 0);
    CHECK(fread(&first, sizeof first, 1, file) == 1 && first == 1 && data_start % 8 == 0);
    (void)fclose(file);
}

TEST(a_strided_view_is_saved_packed) {
    float reversed[] = {3, 2, 1};
    const rms_external external = {.size = sizeof external,
                                   .location = {RMS_MEMORY_HOST, 0},
                                   .buffer = {&reversed[2], 0},
                                   .dtype = RMS_F32,
                                   .shape = RMS_SHAPE(3),
                                   .strides = (const int64_t[]){-1}};
    rms_tensor *view = NULL;
    OK(rms_tensor_wrap(host(), &external, &view));
    OK(save("f.npy", with(NULL, "y", view)));
    CHECK(file_is_counting("f.npy", NULL, RMS_F32, "[3]"));
}

TEST(a_replaced_file_keeps_its_mode_its_owners_and_its_links) {
    clear_folder();
    umask(027);
    OK(save("new.npy", pair_named("y")));
    CHECK((info_of("new.npy").st_mode & 0777) == 0640);
    put("old", "old", 3);
    REQUIRE(chmod("old", 0606) == 0 && symlink("old", "link.npy") == 0);
    (void)!chown("old", 1234, 5678); /* if we are root */
    const struct stat before = info_of("old");
    OK(save("link.npy", pair_named("y")));
    CHECK(info_of("old").st_uid == before.st_uid && info_of("old").st_gid == before.st_gid);
    CHECK(S_ISLNK(info_of("link.npy").st_mode) && (info_of("old").st_mode & 0777) == 0606);
    CHECK(file_is_counting("old", NULL, RMS_F32, "[2]") && count_files() == 3);
}

TEST(another_writers_partial_file_is_left_alone) {
    char partial[64];
    (void)snprintf(partial, sizeof partial, "rmsnorm-%d-0.partial", (int)getpid());
    put(partial, "theirs", 6);
    OK(save("f.npy", pair_named("y")));
    CHECK(file_is(partial, "theirs"));
}

TEST(what_a_format_cannot_hold_is_refused) {
    put("f.npy", "old", 3);
    FAILS(save("f.npy", with(pair_named("dx"), "dweight", counting(RMS_F32, RMS_SHAPE(1)))),
          RMS_ERROR_UNSUPPORTED, "holds one tensor, and there are 2; use .safetensors");
    FAILS(save("f.npy", with(NULL, "y", counting(RMS_BF16, RMS_SHAPE(1)))), RMS_ERROR_UNSUPPORTED,
          "cannot hold bf16");
    CHECK(file_is("f.npy", "old"));
    FAILS(save("f.safetensors", pair_named("__metadata__")), RMS_ERROR_ARGUMENT, "reserves");
    FAILS(save("f.safetensors", pair_named("\xff")), RMS_ERROR_ARGUMENT, "not UTF-8");
    FAILS(save("f.pt", pair_named("y")), RMS_ERROR_ARGUMENT, "must end in .safetensors or .npy");
    FAILS(save("f", pair_named("y")), RMS_ERROR_ARGUMENT, "must end in");
    FAILS(save(NULL, pair_named("y")), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(save("f.npy", NULL), RMS_ERROR_ARGUMENT, "NULL");
}

TEST(a_path_that_cannot_be_a_file_is_refused) {
    clear_folder();
    put("file", "old", 3);
    REQUIRE(mkdir("folder.npy", 0700) == 0 && mkfifo("pipe.npy", 0600) == 0);
    REQUIRE(symlink("absent", "link.npy") == 0);
    FAILS(save("folder.npy", pair_named("y")), RMS_ERROR_IO, "not a regular file");
    FAILS(save("pipe.npy", pair_named("y")), RMS_ERROR_IO, "not a regular file");
    FAILS(save("link.npy", pair_named("y")), RMS_ERROR_IO, "a link to nothing");
    FAILS(save("file/f.npy", pair_named("y")), RMS_ERROR_IO, "Not a directory");
    FAILS(save("absent/f.npy", pair_named("y")), RMS_ERROR_NOT_FOUND, "cannot write in its folder");
}

TEST(a_placeholder_has_nothing_to_save) {
    rms_module *norm = NULL;
    OK(rms_norm_placeholder(host(), RMS_SHAPE(2), 1e-6, &norm));
    rms_dict *tensors = with(NULL, "w", rms_tensor_retain(rms_norm_weight(norm)));
    clear_folder();
    FAILS(rms_file_save("f.npy", tensors), RMS_ERROR_ARGUMENT, "placeholder");
    CHECK(count_files() == 0);
    rms_dict_release(tensors);
    rms_module_release(norm);
}
