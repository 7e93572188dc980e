/* Paths that are not regular files, and files that change while they are open. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixtures/tensor_files.h"

static const float old_values[] = {1, 2, 3, 4, 5, 6}, new_values[] = {6, 5, 4, 3, 2, 1, 0};

/* The file is dated in the past, so that a write changes its time however coarse the clock is. */
static rms_file *open_old_values(void) {
    const struct timespec long_ago = {.tv_sec = 1};
    rms_file *file = NULL;
    write_file("f", old_values, sizeof old_values);
    REQUIRE(utimensat(AT_FDCWD, "f", (struct timespec[]){long_ago, long_ago}, 0) == 0);
    OK(rms_file_open_as("f", RMS_F32, &RMS_SHAPE(6), &file));
    return file;
}

TEST(only_a_regular_file_is_opened) {
    REQUIRE(mkfifo("pipe", 0600) == 0);
    FAILS(try_loading("pipe", NULL), RMS_ERROR_IO, "a pipe");
    FAILS(try_loading(".", NULL), RMS_ERROR_IO, "a folder");
    FAILS(try_loading("", NULL), RMS_ERROR_NOT_FOUND, "the empty path: cannot open it");
    FAILS(try_loading("absent", NULL), RMS_ERROR_NOT_FOUND, "absent: cannot open it: No such file");
}

TEST(a_file_that_is_written_again_is_an_error) {
    /* The first round keeps the size of the file, and the second does not. */
    for (size_t count = 6; count <= 7; count++) {
        rms_file *file = open_old_values();
        rms_tensor *tensor = NULL;
        const int fd = open("f", O_WRONLY);
        REQUIRE(write(fd, new_values, count * sizeof *new_values) > 0 && close(fd) == 0);
        FAILS(rms_file_load(file, NULL, reference_device(), RMS_F32, &tensor), RMS_ERROR_IO,
              "f: it was changed while it was being read");
        CHECK(tensor == NULL);
        rms_file_release(file);
    }
}

TEST(a_file_that_shrinks_while_open_is_an_error) {
    rms_file *file = open_old_values();
    rms_tensor *tensor = NULL;
    REQUIRE(truncate("f", 8) == 0);
    FAILS(rms_file_load(file, NULL, reference_device(), RMS_F64, &tensor), RMS_ERROR_FORMAT,
          "cut short");
    CHECK(!tensor);
    rms_file_release(file);
}

TEST(a_file_that_is_replaced_by_a_rename_keeps_its_old_values) {
    rms_file *file = open_old_values();
    rms_tensor *tensor = NULL;
    write_file("new", new_values, sizeof old_values);
    REQUIRE(chmod("f", 0400) == 0 && rename("new", "f") == 0);
    OK(rms_file_load(file, NULL, reference_device(), RMS_F32, &tensor));
    CHECK(is_counting(tensor, RMS_F32, "[6]"));
    rms_tensor_release(tensor);
    rms_file_release(file);
}
