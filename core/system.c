#define _GNU_SOURCE 1
#include "core/system.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/status.h"

const char *system_getenv(const char *name) { return secure_getenv(name); }

void system_prefer_huge_pages(void *memory, size_t bytes) {
    (void)madvise(memory, bytes, MADV_HUGEPAGE);
}

/* --- Waiting --- */

/* These are from <linux/futex.h>, which a toolchain for musl may not have. */
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };

void system_wait(atomic_uint *word, unsigned seen) {
    (void)syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL);
}

void system_wake_one(atomic_uint *word) { (void)syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1); }

/* --- Files and folders --- */

bool system_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

system_folder *system_open_folder(const char *path) { return (system_folder *)opendir(path); }

const char *system_read_folder(system_folder *folder) {
    const struct dirent *entry = readdir((DIR *)folder);
    return entry ? entry->d_name : NULL;
}

void system_close_folder(system_folder *folder) { closedir((DIR *)folder); }

/* --- Shared libraries --- */

bool system_find_own_file(char path[PATH_MAX]) {
    static const char in_this_file;
    Dl_info library;
    return dladdr(&in_this_file, &library) && strchr(library.dli_fname, '/') &&
           realpath(library.dli_fname, path);
}

/* Given a half-copied library, dlopen would map it and the process would die of SIGBUS. A linker
 * puts the section table last, so a file is whole if it reaches the end of that table. */
static bool is_cut_short(const char *path, off_t size) {
    ElfW(Ehdr) header = {0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const bool is_elf = read(file, &header, sizeof header) == sizeof header &&
                        memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                        header.e_ehsize == sizeof header;
    close(file);
    return is_elf && header.e_shoff + (size_t)header.e_shnum * header.e_shentsize > (size_t)size;
}

rms_status system_load_plugin(const char *path, const char *name, void **symbol) {
    struct stat file;
    if (stat(path, &file) != 0)
        return FAIL(RMS_ERROR_NOT_FOUND, "cannot load %s: %s", path, strerror(errno));
    if (!S_ISREG(file.st_mode))
        return FAIL(RMS_ERROR_UNAVAILABLE, "%s is not a plugin: it is not a regular file", path);
    if (is_cut_short(path, file.st_size))
        return FAIL(RMS_ERROR_UNAVAILABLE, "%s is not a whole plugin: the file is cut short", path);

    /* The library stays mapped after dlclose, because unmapping OpenMP or CUDA while their threads
     * are running crashes the process. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return FAIL(RMS_ERROR_UNAVAILABLE, "cannot load %s as a plugin: %s", path, dlerror());
    *symbol = dlsym(library, name);
    dlclose(library);
    return RMS_OK;
}
