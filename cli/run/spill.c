#include "cli/run/spill.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/scoped.h"
#include "common/status.h"
#include "common/system_error.h"

rms_status spill_open(const char *beside, FILE **spill) {
    /* If the file is a symbolic link, it is its target that gets written. */
    char path[PATH_MAX], name[PATH_MAX];
    if (!realpath(beside, path)) (void)snprintf(path, sizeof path, "%s", beside);
    (void)snprintf(name, sizeof name, "%s/.rmsnorm-XXXXXX", dirname(path));

    const int fd = mkstemp(name);
    if (fd < 0) return system_error("create a temporary file beside the output");
    (void)unlink(name);
    *spill = fdopen(fd, "w+");
    if (*spill) return RMS_OK;
    (void)close(fd);
    return FAIL(RMS_ERROR_MEMORY, "out of memory for a temporary file");
}

rms_status spill_write(FILE *spill, rms_shape whole, tensor_box box, const rms_tensor *values) {
    const rms_dtype dtype = rms_tensor_dtype(values);
    const int64_t count = box_count(box), size = rms_dtype_size(dtype);
    SCOPED(char) *bytes = rms_allocate((size_t)count, (size_t)size);
    if (!bytes) return RMS_ERROR_MEMORY;
    TRY(rms_tensor_read(values, bytes, dtype, count, NULL));

    const int64_t run = box_run_length(box, whole);
    for (int64_t done = 0; done < count; done += run) {
        if (fseeko(spill, box_index_in_whole(box, whole, done) * size, SEEK_SET) != 0 ||
            fwrite(bytes + done * size, (size_t)(run * size), 1, spill) != 1 || fflush(spill) != 0)
            return system_error("write a temporary file beside the output");
    }
    return RMS_OK;
}

rms_status spill_read(FILE *spill, int64_t first, rms_tensor *values) {
    const rms_dtype dtype = rms_tensor_dtype(values);
    const int64_t count = rms_tensor_count(values), size = rms_dtype_size(dtype);
    SCOPED(char) *bytes = rms_allocate((size_t)count, (size_t)size);
    if (!bytes) return RMS_ERROR_MEMORY;
    if (fseeko(spill, first * size, SEEK_SET) != 0 ||
        fread(bytes, (size_t)(count * size), 1, spill) != 1)
        return system_error("read a temporary file beside the output");
    return rms_tensor_write(values, bytes, dtype, count, NULL);
}
