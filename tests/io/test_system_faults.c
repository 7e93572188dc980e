/* Makes each system call of an operation fail in turn, or kills the process there. This program
 * exports its own versions of some of libc's functions, so the library calls those. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixtures/gguf.h"

enum { NEVER = -1 }; /* in place of a call's index */
enum { KILL = -1 };  /* in place of an errno */

static long calls; /* since the operation started */
static long failing_call = NEVER;
static int fault;                            /* an errno, or KILL */
static size_t max_transfer_bytes = SIZE_MAX; /* a read or write stops short at this */
static int64_t bytes_read;
static bool hides_proc; /* without /proc, a temporary file needs a name from the start */

/* Counts a call, and says whether it is the one that fails. */
static bool call_fails(void) {
    if (calls++ != failing_call) return false;
    if (fault == KILL) (void)raise(SIGKILL);
    errno = fault;
    return true;
}

static size_t shortened(size_t bytes) {
    return bytes < max_transfer_bytes ? bytes : max_transfer_bytes;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
RMS_EXPORT ssize_t pread(int fd, void *into, size_t bytes, off_t offset) {
    if (call_fails()) return -1;
    const ssize_t received = syscall(SYS_pread64, fd, into, shortened(bytes), offset);
    bytes_read += received;
    return received;
}

RMS_EXPORT ssize_t write(int fd, const void *data, size_t bytes) {
    return call_fails() ? -1 : syscall(SYS_write, fd, data, shortened(bytes));
}

RMS_EXPORT int fsync(int fd) { return call_fails() ? -1 : fdatasync(fd); }

RMS_EXPORT int rename(const char *from, const char *to) {
    return call_fails() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

RMS_EXPORT int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return call_fails() ? -1 : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

RMS_EXPORT int access(const char *path, int mode) {
    return hides_proc ? -1 : faccessat(AT_FDCWD, path, mode, 0);
}

RMS_EXPORT int eaccess(const char *path, int mode) {
    return call_fails() ? -1 : faccessat(AT_FDCWD, path, mode, 0);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static rms_status run_with_fault(rms_status (*operation)(void), long call, int errno_or_kill) {
    calls = 0;
    failing_call = call;
    fault = errno_or_kill;
    const rms_status status = operation();
    failing_call = NEVER;
    return status;
}

static long count_calls(rms_status (*operation)(void)) {
    max_transfer_bytes = 40; /* so that a fault can also strike in the middle of the data */
    OK(run_with_fault(operation, NEVER, 0));
    REQUIRE(calls > 3);
    printf("%ld faults ", calls);
    return calls;
}

/* The lowest free descriptor, which changes if one is leaked. */
static int next_descriptor(void) {
    const int fd = dup(STDOUT_FILENO);
    (void)close(fd);
    return fd;
}

static rms_status save_over_old(void) {
    rms_dict *tensors = dict_with(NULL, "y", counting_tensor(RMS_F32, RMS_SHAPE(50)));
    write_file("f.safetensors", "old", 3);
    const rms_status status = rms_file_save("f.safetensors", tensors);
    rms_dict_release(tensors);
    return status;
}

TEST(a_full_disk_at_any_step_keeps_the_old_file) {
    const int descriptor = next_descriptor();
    for (int hidden = 1; hidden >= 0; hidden--) {
        hides_proc = hidden;
        for (long call = count_calls(save_over_old) - 1; call >= 0; call--) {
            FAILS(run_with_fault(save_over_old, call, ENOSPC), RMS_ERROR_IO,
                  "No space left on device");
            CHECK(file_holds("f.safetensors", "old") && count_files() == 1);
        }
    }
    CHECK(next_descriptor() == descriptor);
}

static bool has_unnamed_files(void) {
    const int fd = open(".", O_WRONLY | O_TMPFILE, 0600);
    return fd >= 0 && close(fd) == 0 && access("/proc/thread-self", F_OK) == 0;
}

TEST(a_kill_at_any_step_keeps_the_old_file_and_only_at_the_rename_leaves_another) {
    for (int hidden = 1; hidden >= 0; hidden--) {
        hides_proc = hidden;
        const long last = count_calls(save_over_old) - 1;
        for (long call = 0; call <= last; call++) {
            clear_folder();
            const pid_t child = fork();
            if (child == 0) _exit((int)run_with_fault(save_over_old, call, KILL));
            int wait_status = 0;
            REQUIRE(waitpid(child, &wait_status, 0) == child);
            CHECK(WIFSIGNALED(wait_status) && file_holds("f.safetensors", "old"));
            if (call < last && has_unnamed_files()) CHECK(count_files() == 1);
        }
    }
}

static rms_status load_saved(void) { return try_loading("f.safetensors", "y"); }

TEST(an_interrupted_or_short_transfer_goes_on) {
    max_transfer_bytes = 7;
    OK(run_with_fault(save_over_old, 4, EINTR));
    OK(run_with_fault(load_saved, 2, EINTR));
    CHECK(file_is_counting("f.safetensors", "y", RMS_F32, "[50]"));
}

static rms_status load_npy(void) { return try_loading("f.npy", NULL); }

static rms_status load_gguf(void) { return try_loading(PART(1, 2), "b"); }

static rms_status load_layer(void) {
    rms_module *norm = NULL;
    rms_status status = open_model(".");
    if (status == RMS_OK) status = rms_model_load(model, "norm", NULL, reference_device(), &norm);
    rms_module_release(norm);
    close_model();
    return status;
}

TEST(a_failed_read_at_any_step_is_reported) {
    write_npy("f.npy", 1, "{'descr':'>f4','fortran_order':False,'shape':(1,)}", "\0\0\0", 4);
    write_json("config.json", "{'model_type':'llama'}");
    write_weights("model.safetensors", NAMES("norm.weight"));
    write_gguf_part(PART(1, 2), 1, 2, 2, NAMES("a"));
    write_gguf_part(PART(2, 2), 2, 2, 2, NAMES("b"));
    rms_status (*const operations[])(void) = {load_npy, load_gguf, load_layer};
    const int descriptor = next_descriptor();
    for (size_t i = 0; i < COUNT(operations); i++) {
        for (long call = count_calls(operations[i]) - 1; call >= 0; call--) {
            FAILS(run_with_fault(operations[i], call, EIO), RMS_ERROR_IO, "cannot read it: ");
            CHECK(strstr(rms_last_error(), strerror(EIO)));
        }
    }
    CHECK(next_descriptor() == descriptor);
}

TEST(one_weight_of_a_10_gb_file_reads_only_that_weight) {
    static const char header[] =
        "{'big':{'dtype':'F32','shape':[2500000000],'data_offsets':[0,10000000000]},"
        "'norm.weight':{'dtype':'F32','shape':[2],'data_offsets':[10000000000,10000000008]}}";
    write_safetensors("model.safetensors", header, NULL, 10000000000);
    FILE *file = fopen("model.safetensors", "ab");
    REQUIRE(file && fwrite((const float[]){1, 2}, 8, 1, file) == 1 && fclose(file) == 0);
    write_json("config.json", "{'model_type':'llama'}");

    bytes_read = 0;
    CHECK(file_is_counting("model.safetensors", "norm.weight", RMS_F32, "[2]"));
    CHECK_THAT(bytes_read > 8 && bytes_read < 512, "%lld bytes", (long long)bytes_read);
    bytes_read = 0;
    OK(load_layer());
    CHECK_THAT(bytes_read > 8 && bytes_read < 1024, "%lld bytes", (long long)bytes_read);
}

TEST(one_weight_of_a_10_gb_gguf_file_reads_only_its_header_and_that_weight) {
    const int64_t big = 10000000000;
    FILE *file = begin_gguf("m.gguf", 2, 0);
    append_description(file, "big", GGML_F32, RMS_SHAPE(big / 4), 0);
    append_description(file, "w", GGML_F32, RMS_SHAPE(2), big);
    REQUIRE(fseek(file, big, SEEK_CUR) == 0);
    end_gguf(file, (const float[]){1, 2}, 8);

    bytes_read = 0;
    CHECK(file_is_counting("m.gguf", "w", RMS_F32, "[2]"));
    CHECK_THAT(bytes_read > 8 && bytes_read < 10000, "%lld bytes", (long long)bytes_read);
}
