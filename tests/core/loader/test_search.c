/* Finding and loading plugin files, in folders that CMakeLists.txt fills from variant.c. */
#include <dlfcn.h>
#include <linux/capability.h>
#include <rmsnorm/plugin.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "suite.h"

#define GOOD FOLDERS "/good"
#define BAD FOLDERS "/bad"
#define TWIN FOLDERS "/twin"
#define LAZY FOLDERS "/lazy"

/* What the C library's loader says of a file of text, and of an empty one. */
#ifdef __GLIBC__
#define NOT_A_LIBRARY "invalid ELF header"
#define EMPTY_FILE "file too short"
#else
#define NOT_A_LIBRARY "Exec format error"
#define EMPTY_FILE "Exec format error"
#endif

static void search(const char *folders) {
    REQUIRE(setenv("RMSNORM_PLUGIN_PATH", folders, 1) == 0 && unsetenv("RMSNORM_BACKEND") == 0);
}

static rms_status try_open(const char *backend) {
    rms_device *device = NULL;
    const rms_status status = rms_device_open(backend, &device);
    CHECK((device != NULL) == (status == RMS_OK));
    rms_device_release(device);
    return status;
}

static bool opens_as(const char *backend, const char *name) {
    rms_device *device;
    OK(rms_device_open(backend, &device));
    const bool same = strcmp(rms_device_name(device), name) == 0;
    rms_device_release(device);
    return same;
}

/* Runs a forward without affine, and returns what the backend wrote. */
static float mark_of(const char *backend) {
    rms_device *device;
    rms_tensor *x;
    float mark = 0;
    OK(rms_device_open(backend, &device));
    OK(rms_tensor_zeros(device, RMS_F32, RMS_SHAPE(1), &x));
    const rms_forward_args args = rms_forward_defaults(x, NULL, x);
    OK(rms_forward(&args));
    OK(rms_tensor_read(x, &mark, RMS_F32, 1, NULL));
    rms_tensor_release(x);
    rms_device_release(device);
    return mark;
}

typedef struct wanted {
    const char *path, *words;
    int matches;
} wanted;

static void match(const rms_backend_report *report, void *user) {
    wanted *sought = user;
    if (!strstr(report->path, sought->path)) return;
    sought->matches += sought->words ? report->problem && strstr(report->problem, sought->words)
                                     : report->problem == NULL;
}

/* The listing has that path once, with these words in its problem, or with no problem for NULL. */
static bool is_listed(const char *path, const char *words) {
    wanted sought = {path, words, 0};
    OK(rms_backend_list(match, &sought));
    return sought.matches == 1;
}

static bool is_loaded(const char *path) { return dlopen(path, RTLD_NOW | RTLD_NOLOAD) != NULL; }

TEST(naming_one_backend_loads_only_that_one) {
    search(LAZY);
    OK(try_open("wanted"));
    CHECK(is_loaded(LAZY "/rmsnorm-wanted.so"));
    FAILS(try_open("nonesuch"), RMS_ERROR_NOT_FOUND, "bystander");
    CHECK(!is_loaded(LAZY "/rmsnorm-bystander.so"));
    CHECK(dlsym(RTLD_DEFAULT, "rms_plugin_entry") == NULL);
}

TEST(each_bad_plugin_is_refused_with_its_reason) {
    static const char *const reasons[][2] = {
        {"no_entry", "does not export rms_plugin_entry"},
        {"declines", "declines this host"},
        {"other_major", "ABI 2.0"},
        {"too_short", "`forward`"},
        {"null_slot", "`forward`"},
        {"device_without_memory", "`allocate`"},
        {"needy", "libloader_dependency.so"},
        {"text", NOT_A_LIBRARY},
        {"cannot_open", "driver too old"},
        {"no_device", "no card plugged in"},
        {"no_dtype", "declares no dtype"},
    };
    search(BAD ":" GOOD);
    for (size_t i = 0; i < sizeof reasons / sizeof reasons[0]; i++) {
        char path[4096];
        (void)snprintf(path, sizeof path, BAD "/rmsnorm-%s.so", reasons[i][0]);
        FAILS(try_open(reasons[i][0]), RMS_ERROR_UNAVAILABLE, reasons[i][1]);
        FAILS(try_open(path), RMS_ERROR_UNAVAILABLE, reasons[i][1]);
        CHECK_THAT(is_listed(strrchr(path, '/'), reasons[i][1]), "%s is not listed", path);
    }
}

TEST(bad_plugins_never_stop_the_others) {
    search(BAD ":" GOOD);
    CHECK(mark_of("alpha") == 1 && opens_as("reference", "reference"));
    CHECK(is_listed("/good/rmsnorm-alpha.so", NULL));
    CHECK(opens_as("cpu", "cpu") && is_listed("/rmsnorm-cpu.so", NULL) == !CPU_IS_LINKED);
}

TEST(auto_takes_the_highest_priority_that_works) {
    search(GOOD);
    CHECK(opens_as("auto", "beta"));
    search(BAD ":" TWIN);
    CHECK(opens_as("auto", "alpha"));
    search(LAZY); /* priority 0 is never taken, although it comes first */
    CHECK(!opens_as("auto", "bystander") && !opens_as("auto", "reference"));
}

TEST(auto_prefers_any_backend_that_has_a_backward) {
    search(TWIN "/rmsnorm-inference.so");
    CHECK(mark_of("inference") == 1 && !opens_as("auto", "inference"));
    search(TWIN);
    CHECK(opens_as("auto", "alpha"));
}

TEST(auto_gives_every_reason_when_nothing_works) {
    search(BAD);
    FAILS(try_open("auto:999"), RMS_ERROR_UNAVAILABLE, "no card plugged in");
    FAILS(try_open("auto:999"), RMS_ERROR_UNAVAILABLE, "cpu has no device 999");
}

TEST(shorter_and_longer_vtables_work) {
    search(GOOD);
    CHECK(mark_of("shorter") == 1 && mark_of("longer") == 1);
    FAILS(try_open("shorter:1"), RMS_ERROR_NOT_FOUND, "it has 1");
    OK(try_open("longer:1"));
}

TEST(the_first_of_two_plugins_of_one_name_wins) {
    search(GOOD ":" TWIN);
    CHECK(mark_of("alpha") == 1 && mark_of(TWIN "/rmsnorm-alpha.so") == 2);
    CHECK(is_listed("/twin/rmsnorm-alpha.so", "/good/rmsnorm-alpha.so"));
    search(TWIN ":" GOOD ":" TWIN);
    CHECK(mark_of("alpha") == 2 && is_listed("/twin/rmsnorm-alpha.so", NULL));
}

TEST(a_programs_own_folders_come_after_the_variables) {
    search("");
    rms_set_plugin_folders(TWIN ":" GOOD);
    CHECK(mark_of("alpha") == 2 && mark_of("beta") == 1);
    search(GOOD);
    CHECK(mark_of("alpha") == 1);
    search("");
    rms_set_plugin_folders(NULL);
    FAILS(try_open("alpha"), RMS_ERROR_NOT_FOUND, "unknown backend");
}

/* Root reads any folder, unless it lays its capabilities aside. */
static void use_capabilities(bool use) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{0}};
    REQUIRE(syscall(SYS_capget, &header, sets) == 0);
    const uint32_t reading = 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH;
    sets[0].effective = use ? sets[0].permitted : sets[0].permitted & ~reading;
    REQUIRE(syscall(SYS_capset, &header, sets) == 0);
}

TEST(a_folder_that_cannot_be_read_is_reported_and_passed) {
    (void)rmdir(FOLDERS "/locked");
    REQUIRE(mkdir(FOLDERS "/locked", 0) == 0);
    search(FOLDERS "/locked:" FOLDERS "/absent:/dev/null:" GOOD);
    use_capabilities(false);
    CHECK(mark_of("alpha") == 1 && opens_as("auto", "beta"));
    CHECK(is_listed("/locked", "Permission denied") && is_listed("/absent", "No such file"));
    CHECK(is_listed("/dev/null", "Not a directory"));
    FAILS(try_open("nonesuch"), RMS_ERROR_NOT_FOUND, "/locked: Permission denied");
    use_capabilities(true);
    CHECK(rmdir(FOLDERS "/locked") == 0);
}

TEST(an_entry_may_be_one_plugins_own_file) {
    search(TWIN "/rmsnorm-alpha.so:" GOOD);
    CHECK(mark_of("alpha") == 2 && mark_of("beta") == 1);
    search(GOOD "/../good/rmsnorm-alpha.so");
    CHECK(mark_of("alpha") == 1);
    FAILS(try_open("beta"), RMS_ERROR_NOT_FOUND, "unknown backend");
    search(GOOD "/rmsnorm-alpha.so:" GOOD ":" GOOD "/rmsnorm-absent.so");
    CHECK(mark_of("alpha") == 1 && is_listed("/good/rmsnorm-alpha.so", NULL));
    CHECK(is_listed("/rmsnorm-absent.so", "No such file"));
}

TEST(a_mistyped_name_gets_a_suggestion) {
    search(GOOD);
    FAILS(try_open("cpuu"), RMS_ERROR_NOT_FOUND, "did you mean \"cpu\"?");
    FAILS(try_open("aplha:1"), RMS_ERROR_NOT_FOUND, "did you mean \"alpha\"?");
    CHECK(try_open("nonesuch") && !strstr(rms_last_error(), "did you mean"));
    CHECK(try_open("gpu") && !strstr(rms_last_error(), "did you mean"));
}

TEST(the_working_directory_is_never_searched) {
    static const char *const paths[] = {"", ":", "::", ":" TWIN, TWIN ":", TWIN "::" LAZY};
    REQUIRE(chdir(GOOD) == 0);
    for (size_t i = 0; i < sizeof paths / sizeof paths[0]; i++) {
        search(paths[i]);
        FAILS(try_open("beta"), RMS_ERROR_NOT_FOUND, "unknown backend");
        CHECK(!opens_as("auto", "beta"));
    }
    CHECK(mark_of("alpha") == 2);
    FAILS(try_open("rmsnorm-beta.so"), RMS_ERROR_NOT_FOUND, "write ./rmsnorm-beta.so");
    CHECK(opens_as("./rmsnorm-beta.so", "beta"));
    REQUIRE(chdir(FOLDERS) == 0);
}

TEST(an_unknown_name_lists_the_others) {
    search(GOOD);
    FAILS(try_open("gamma"), RMS_ERROR_NOT_FOUND, "\"gamma\"; the backends are auto,");
    FAILS(try_open("gamma"), RMS_ERROR_NOT_FOUND, "alpha, beta, longer, modest, shorter, cpu");
}

static void write_start_of(const char *source, const char *target, size_t most) {
    static char bytes[1 << 20];
    FILE *from = fopen(source, "rb"), *to = fopen(target, "wb");
    REQUIRE(from && to);
    const size_t count = fread(bytes, 1, most < sizeof bytes ? most : sizeof bytes, from);
    CHECK(fwrite(bytes, 1, count, to) == count);
    CHECK(fclose(from) == 0);
    CHECK(fclose(to) == 0);
}

TEST(files_that_are_no_plugins) {
    (void)mkdir(FOLDERS "/copies", 0700);
    search(FOLDERS "/copies");
    write_start_of(GOOD "/rmsnorm-beta.so", FOLDERS "/copies/rmsnorm-cut.so", 3000);
    write_start_of(GOOD "/rmsnorm-beta.so", FOLDERS "/copies/rmsnorm-empty.so", 0);
    write_start_of(GOOD "/rmsnorm-beta.so", FOLDERS "/copies/rmsnorm-renamed.so", SIZE_MAX);
    FAILS(try_open("cut"), RMS_ERROR_UNAVAILABLE, "cut short");
    FAILS(try_open("empty"), RMS_ERROR_UNAVAILABLE, EMPTY_FILE);
    FAILS(try_open("renamed"), RMS_ERROR_UNAVAILABLE, "name the file rmsnorm-beta.so");
    FAILS(try_open(GOOD), RMS_ERROR_UNAVAILABLE, "not a regular file");
    FAILS(try_open(GOOD "/absent.so"), RMS_ERROR_NOT_FOUND, "No such file");
}

#define MISNAMED FOLDERS "/misnamed"

TEST(a_misnamed_file_is_named_and_never_loaded) {
    static const char *const files[] = {"/librmsnorm_beta.so", "/librmsnorm-beta.so",
                                        "/rmsnorm_beta.so", "/rmsnorm-beta.so.1.0"};
    (void)mkdir(MISNAMED, 0700);
    for (size_t i = 0; i < sizeof files / sizeof files[0]; i++) {
        char path[4096];
        (void)snprintf(path, sizeof path, MISNAMED "%s", files[i]);
        write_start_of(GOOD "/rmsnorm-beta.so", path, SIZE_MAX);
        search(i % 2 ? path : MISNAMED);
        FAILS(try_open("beta"), RMS_ERROR_UNAVAILABLE, path);
        CHECK(is_listed(files[i], "rename it to rmsnorm-beta.so") && !opens_as("auto", "beta"));
        CHECK(try_open("nonesuch") && !strstr(rms_last_error(), "beta"));
        search(MISNAMED ":" GOOD); /* It does not hide the real one, and is then not listed. */
        CHECK(opens_as("beta", "beta") && !is_listed(files[i], "rename"));
        CHECK(!is_loaded(path) && unlink(path) == 0);
    }
}

TEST(other_files_are_not_taken_for_misnamed_plugins) {
    static const char *const files[] = {
        "/librmsnorm.so",
        "/librmsnorm_io.so.0",
        "/librmsnorm_check.so",
        "/rmsnorm-.so",
        "/librmsnorm_beta.d",
        "/rmsnorm-beta.so.debug",
        "/rmsnorm-a_name_that_is_longer_than_the_sixty_three_letters_that_a_backend_may_have.so"};
    (void)mkdir(MISNAMED, 0700);
    search(MISNAMED);
    for (size_t i = 0; i < sizeof files / sizeof files[0]; i++) {
        char path[4096];
        (void)snprintf(path, sizeof path, MISNAMED "%s", files[i]);
        write_start_of(GOOD "/rmsnorm-beta.so", path, 0);
        CHECK_THAT(!is_listed(path, ""), "%s is listed", path);
        CHECK(unlink(path) == 0);
    }
    FAILS(try_open("nonesuch"), RMS_ERROR_NOT_FOUND, "would be a file rmsnorm-nonesuch.so");
}

TEST(the_variable_chooses_unless_the_caller_does) {
    search(GOOD);
    CHECK(opens_as(NULL, "beta"));
    REQUIRE(setenv("RMSNORM_BACKEND", "", 1) == 0);
    CHECK(opens_as(NULL, "beta"));
    REQUIRE(setenv("RMSNORM_BACKEND", "Modest", 1) == 0);
    CHECK(opens_as(NULL, "modest") && opens_as("", "modest"));
    CHECK(opens_as("ALPHA", "alpha") && opens_as("Auto", "beta"));
    REQUIRE(setenv("RMSNORM_BACKEND", TWIN "/rmsnorm-alpha.so", 1) == 0);
    CHECK(mark_of(NULL) == 2);
    REQUIRE(setenv("RMSNORM_BACKEND", "gamma", 1) == 0);
    FAILS(try_open(NULL), RMS_ERROR_NOT_FOUND, "RMSNORM_BACKEND=gamma");
}

TEST(an_index_picks_the_device) {
    search(GOOD);
    rms_device *device;
    OK(rms_device_open("alpha:1", &device));
    CHECK(strcmp(rms_device_get_info(device)->description, "device 1") == 0);
    rms_device_release(device);
    CHECK(opens_as("alpha:0", "alpha") && opens_as(GOOD "/rmsnorm-alpha.so:1", "alpha:1"));
    FAILS(try_open("alpha:2"), RMS_ERROR_NOT_FOUND, "no device 2");
    FAILS(try_open("alpha:-1"), RMS_ERROR_ARGUMENT, "index");
    FAILS(try_open("alpha:"), RMS_ERROR_ARGUMENT, "index");
}

static const rms_backend *linked_as_modest(uint32_t version) {
    static rms_backend backend;
    backend = *linked_entry(version);
    backend.name = "modest";
    return &backend;
}

static const rms_backend *declining(uint32_t version) {
    (void)version;
    return NULL;
}

TEST(a_linked_backend_is_registered_ahead_of_files) {
    search(GOOD);
    FAILS(try_open("linked"), RMS_ERROR_NOT_FOUND, "unknown backend");
    OK(rms_backend_register(linked_entry));
    OK(rms_backend_register(linked_entry));
    CHECK(mark_of("linked") == 3 && mark_of("modest") == 1);
    OK(rms_backend_register(linked_as_modest));
    CHECK(mark_of("modest") == 3 && is_listed("/rmsnorm-modest.so", "a registered backend"));
    FAILS(rms_backend_register(declining), RMS_ERROR_UNAVAILABLE, "declines");
}
