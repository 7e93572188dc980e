#include "fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void require(bool condition, const char *claim) {
    if (condition) return;
    (void)fprintf(stderr, "not so: %s (last error: %s)\n", claim, rms_last_error());
    abort();
}

bool succeeded(rms_status status) {
    require(status == RMS_OK || *rms_last_error(), "a failure has a message");
    rms_set_error(RMS_OK, "%s", "");
    return status == RMS_OK;
}

const char *scratch_folder(void) {
    static char folder[4096] = "scratch-XXXXXX";
    if (*folder != '/') {
        require(mkdtemp(folder) && chdir(folder) == 0 && getcwd(folder, sizeof folder),
                "the scratch folder is made");
    }
    return folder;
}

rms_device *reference(void) {
    static rms_device *device;
    if (!device) require(rms_device_open("reference", &device) == RMS_OK, "reference opens");
    return device;
}

void put(const char *path, const void *prefix, size_t prefix_size, const void *data, size_t size) {
    scratch_folder();
    /* Not O_TRUNC, after which ext4 flushes the file on close. */
    const int fd = open(path, O_WRONLY | O_CREAT, 0600);
    require(write(fd, prefix, prefix_size) == (ssize_t)prefix_size &&
                write(fd, data, size) == (ssize_t)size &&
                ftruncate(fd, (off_t)(prefix_size + size)) == 0 && close(fd) == 0,
            "the input is written");
}

void put_framed(const char *path, const uint8_t *data, size_t size) {
    const uint64_t length = strnlen((const char *)data, size);
    const size_t skipped = length + (length < size);
    uint8_t *header = malloc(sizeof length + length);
    require(header, "there is memory");
    memcpy(mempcpy(header, &length, sizeof length), data, length);
    put(path, header, sizeof length + length, data + skipped, size - skipped);
    free(header);
}
