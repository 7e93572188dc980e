/* Files that change while they are open. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixtures.h"

static const float counted[] = {1, 2, 3, 4, 5, 6}, others[] = {6, 5, 4, 3, 2, 1, 0};

/* The file is dated in the past, so that a write changes its time however coarse the clock is. */
static rms_file *open_counted(void) {
    rms_file *file = NULL;
    put("f", counted, sizeof counted);
    REQUIRE(utimensat(AT_FDCWD, "f", (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    OK(rms_file_open_as("f", RMS_F32, &RMS_SHAPE(6), &file));
    return file;
}

TEST(a_file_that_is_written_again_is_an_error) {
    for (size_t count = 6; count <= 7; count++) {
        rms_file *file = open_counted();
        rms_tensor *tensor = NULL;
        const int fd = open("f", O_WRONLY);
        REQUIRE(write(fd, others, count * sizeof *others) > 0 && close(fd) == 0);
        FAILS(rms_file_load(file, NULL, host(), RMS_F32, &tensor), RMS_ERROR_IO,
              "f: it was changed while it was being read");
        CHECK(tensor == NULL);
        rms_file_release(file);
    }
}

TEST(a_file_that_is_replaced_by_a_rename_keeps_its_old_values) {
    rms_file *file = open_counted();
    rms_tensor *tensor = NULL;
    put("new", others, sizeof counted);
    REQUIRE(chmod("f", 0400) == 0 && rename("new", "f") == 0);
    OK(rms_file_load(file, NULL, host(), RMS_F32, &tensor));
    CHECK(is_counting(tensor, RMS_F32, "[6]"));
    rms_tensor_release(tensor);
    rms_file_release(file);
}
