/* This program's own versions of some libc functions, which the library then calls. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixtures.h"

enum { KILL = -1 };
static long calls, fail_at = -1;
static int fault; /* an errno, or KILL */
static size_t most_bytes = SIZE_MAX;
static int64_t bytes_read;
static bool without_proc; /* which makes a draft have a name from the start */

static bool fails(void) {
    if (calls++ != fail_at) return false;
    if (fault == KILL) (void)raise(SIGKILL);
    errno = fault;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
RMS_EXPORT ssize_t pread(int fd, void *into, size_t bytes, off_t offset) {
    if (fails()) return -1;
    const ssize_t got =
        syscall(SYS_pread64, fd, into, bytes < most_bytes ? bytes : most_bytes, offset);
    bytes_read += got;
    return got;
}

RMS_EXPORT ssize_t write(int fd, const void *data, size_t bytes) {
    return fails() ? -1 : syscall(SYS_write, fd, data, bytes < most_bytes ? bytes : most_bytes);
}

RMS_EXPORT int fsync(int fd) { return fails() ? -1 : fdatasync(fd); }

RMS_EXPORT int rename(const char *from, const char *to) {
    return fails() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

RMS_EXPORT int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return fails() ? -1 : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

RMS_EXPORT int access(const char *path, int mode) {
    return without_proc ? -1 : faccessat(AT_FDCWD, path, mode, 0);
}

RMS_EXPORT int eaccess(const char *path, int mode) {
    return fails() ? -1 : faccessat(AT_FDCWD, path, mode, 0);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static rms_status run(rms_status (*operation)(void), long call, int how) {
    calls = 0;
    fail_at = call;
    fault = how;
    const rms_status status = operation();
    fail_at = -1;
    return status;
}

static long count_calls(rms_status (*operation)(void)) {
    most_bytes = 40;
    OK(run(operation, -1, 0));
    REQUIRE(calls > 3);
    printf("%ld faults ", calls);
    return calls;
}

static int next_descriptor(void) {
    const int fd = dup(STDOUT_FILENO);
    (void)close(fd);
    return fd;
}

static rms_status save_over_old(void) {
    rms_dict *tensors = with(NULL, "y", counting(RMS_F32, RMS_SHAPE(50)));
    put("f.safetensors", "old", 3);
    const rms_status status = rms_file_save("f.safetensors", tensors);
    rms_dict_release(tensors);
    return status;
}

TEST(a_full_disk_at_any_step_keeps_the_old_file) {
    clear_folder();
    const int descriptor = next_descriptor();
    for (int named = 1; named >= 0; named--) {
        without_proc = named;
        for (long call = count_calls(save_over_old) - 1; call >= 0; call--) {
            FAILS(run(save_over_old, call, ENOSPC), RMS_ERROR_IO, "No space left on device");
            CHECK(file_is("f.safetensors", "old") && count_files() == 1);
        }
    }
    CHECK(next_descriptor() == descriptor);
}

static bool has_unnamed_files(void) {
    const int fd = open(".", O_WRONLY | O_TMPFILE, 0600);
    return fd >= 0 && close(fd) == 0 && access("/proc/thread-self", F_OK) == 0;
}

TEST(a_kill_at_any_step_keeps_the_old_file_and_only_at_the_rename_leaves_a_draft) {
    for (int named = 1; named >= 0; named--) {
        without_proc = named;
        const long last = count_calls(save_over_old) - 1;
        for (long call = 0; call <= last; call++) {
            clear_folder();
            const pid_t child = fork();
            if (child == 0) _exit((int)run(save_over_old, call, KILL));
            int ended = 0;
            REQUIRE(waitpid(child, &ended, 0) == child);
            CHECK(WIFSIGNALED(ended) && file_is("f.safetensors", "old"));
            if (call < last && has_unnamed_files()) CHECK(count_files() == 1);
        }
    }
}

static rms_status load_saved(void) { return try_file("f.safetensors", "y"); }

TEST(an_interrupted_or_short_transfer_goes_on) {
    most_bytes = 7;
    OK(run(save_over_old, 4, EINTR));
    OK(run(load_saved, 2, EINTR));
    CHECK(file_is_counting("f.safetensors", "y", RMS_F32, "[50]"));
}

static rms_status load_npy(void) { return try_file("f.npy", NULL); }

static rms_status load_layer(void) {
    rms_model *model = NULL;
    rms_module *norm = NULL;
    rms_status status = rms_model_open(".", &model);
    if (status == RMS_OK) status = rms_model_load(model, "norm", NULL, host(), &norm);
    rms_module_release(norm);
    rms_model_release(model);
    return status;
}

TEST(a_failed_read_at_any_step_is_reported) {
    put_npy("f.npy", 1, "{'descr':'>f4','fortran_order':False,'shape':(1,)}", "\0\0\0", 4);
    put_json("config.json", "{'model_type':'llama'}");
    put_weights("model.safetensors", (const char *const[]){"norm.weight", NULL});
    rms_status (*const operations[])(void) = {load_npy, load_layer};
    const int descriptor = next_descriptor();
    for (size_t i = 0; i < COUNT(operations); i++) {
        for (long call = count_calls(operations[i]) - 1; call >= 0; call--) {
            FAILS(run(operations[i], call, EIO), RMS_ERROR_IO,
                  "cannot read it: Input/output error");
        }
    }
    CHECK(next_descriptor() == descriptor);
}

TEST(one_weight_of_a_10_gb_file_reads_only_that_weight) {
    static const char header[] =
        "{'big':{'dtype':'F32','shape':[2500000000],'data_offsets':[0,10000000000]},"
        "'norm.weight':{'dtype':'F32','shape':[2],'data_offsets':[10000000000,10000000008]}}";
    put_safetensors("model.safetensors", header, NULL, 10000000000);
    FILE *file = fopen("model.safetensors", "ab");
    REQUIRE(file && fwrite((const float[]){1, 2}, 8, 1, file) == 1 && fclose(file) == 0);
    put_json("config.json", "{'model_type':'llama'}");

    bytes_read = 0;
    CHECK(file_is_counting("model.safetensors", "norm.weight", RMS_F32, "[2]"));
    CHECK_THAT(bytes_read > 8 && bytes_read < 512, "%lld bytes", (long long)bytes_read);
    bytes_read = 0;
    OK(load_layer());
    CHECK_THAT(bytes_read > 8 && bytes_read < 1024, "%lld bytes", (long long)bytes_read);
}
