#include "fixtures.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_ELEMENTS = 64 };

static char scratch[4096];
static rms_device *device;
static size_t files_seen;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind;
    return walk->level > 0 ? remove(path) : 0;
}

static int count_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)path, (void)info, (void)walk;
    files_seen += kind != FTW_D;
    return 0;
}

void clear_folder(void) { (void)nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

size_t count_files(void) {
    files_seen = 0;
    (void)nftw(scratch, count_entry, 8, FTW_PHYS);
    return files_seen;
}

static void leave_scratch(void) {
    close_host();
    clear_folder();
    (void)rmdir(scratch);
}

__attribute__((constructor)) static void enter_scratch(void) {
    const char *parent = getenv("TMPDIR");
    (void)snprintf(scratch, sizeof scratch, "%s/rmsnorm-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(scratch) || chdir(scratch) != 0 || !getcwd(scratch, sizeof scratch)) abort();
    (void)atexit(leave_scratch);
}

rms_device *host(void) {
    if (!device) OK(rms_device_open("reference", &device));
    return device;
}

void close_host(void) {
    rms_device_release(device);
    device = NULL;
}

static FILE *create(const char *path) {
    FILE *file = fopen(path, "wb");
    REQUIRE(file);
    return file;
}

static void append(FILE *file, const void *bytes, size_t size) {
    REQUIRE(size == 0 || fwrite(bytes, size, 1, file) == 1);
}

static void append_json(FILE *file, const char *text) {
    for (; *text; text++) (void)fputc(*text == '\'' ? '"' : *text, file);
}

void put(const char *path, const void *bytes, size_t size) {
    FILE *file = create(path);
    append(file, bytes, size);
    REQUIRE(fclose(file) == 0);
}

void put_json(const char *path, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    FILE *file = create(path);
    append_json(file, text);
    REQUIRE(fclose(file) == 0);
}

void put_safetensors(const char *path, const char *header, const void *data, int64_t size) {
    const int64_t length = (int64_t)strlen(header);
    FILE *file = create(path);
    append(file, &length, sizeof length);
    append_json(file, header);
    if (data) append(file, data, (size_t)size);
    REQUIRE(fclose(file) == 0);
    REQUIRE(truncate(path, 8 + length + size) == 0);
}

void put_npy(const char *path, int version, const char *header, const void *data, size_t size) {
    const uint32_t length = (uint32_t)strlen(header);
    FILE *file = create(path);
    (void)fprintf(file, "\x93NUMPY%c%c", version, 0);
    append(file, &length, version == 1 ? 2 : 4);
    append(file, header, length);
    append(file, data, size);
    REQUIRE(fclose(file) == 0);
}

void put_weights(const char *path, const char *const *names) {
    char header[8192] = "{", *end = header + 1;
    float data[64];
    size_t count = 0;
    for (; names[count]; count++) {
        end += sprintf(end, "%s'%s':{'dtype':'F32','shape':[2],'data_offsets':[%zu,%zu]}",
                       count ? "," : "", names[count], 8 * count, 8 * count + 8);
        data[2 * count] = 2;
        data[2 * count + 1] = 3;
    }
    *end = '}';
    put_safetensors(path, header, data, (int64_t)(8 * count));
}

bool file_is(const char *path, const char *text) {
    char content[256] = "";
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    const size_t size = fread(content, 1, sizeof content - 1, file);
    (void)fclose(file);
    return size == strlen(text) && strcmp(content, text) == 0;
}

rms_status load_file(const char *path, const char *name, rms_dtype dtype, rms_tensor **tensor) {
    rms_file *file = NULL;
    rms_status status = rms_file_open(path, &file);
    if (status == RMS_OK) status = rms_file_load(file, name, host(), dtype, tensor);
    rms_file_release(file);
    return status;
}

rms_status try_file(const char *path, const char *name) {
    rms_tensor *tensor = NULL;
    const rms_status status = load_file(path, name, RMS_DTYPE_NONE, &tensor);
    CHECK((status == RMS_OK) == (tensor != NULL));
    rms_tensor_release(tensor);
    return status;
}

rms_tensor *counting(rms_dtype dtype, rms_shape shape) {
    rms_tensor *tensor = NULL;
    OK(rms_tensor_empty(host(), dtype, shape, &tensor));
    double values[MOST_ELEMENTS];
    for (int i = 0; i < MOST_ELEMENTS; i++) values[i] = i + 1;
    REQUIRE(rms_tensor_count(tensor) <= MOST_ELEMENTS);
    OK(rms_tensor_write(tensor, values, RMS_F64, rms_tensor_count(tensor), NULL));
    return tensor;
}

bool is_counting(const rms_tensor *tensor, rms_dtype dtype, const char *shape) {
    bool same = rms_tensor_dtype(tensor) == dtype &&
                strcmp(rms_shape_format(rms_tensor_shape(tensor)).text, shape) == 0;
    double values[MOST_ELEMENTS];
    const int64_t count = rms_tensor_count(tensor);
    REQUIRE(count <= MOST_ELEMENTS);
    OK(rms_tensor_read(tensor, values, RMS_F64, count, NULL));
    for (int i = 0; i < count; i++) same &= values[i] == i + 1;
    return same;
}

bool file_is_counting(const char *path, const char *name, rms_dtype dtype, const char *shape) {
    rms_tensor *tensor = NULL;
    OK(load_file(path, name, RMS_DTYPE_NONE, &tensor));
    const bool same = is_counting(tensor, dtype, shape);
    rms_tensor_release(tensor);
    return same;
}

rms_dict *with(rms_dict *dict, const char *name, rms_tensor *tensor) {
    if (!dict) OK(rms_dict_new(&dict));
    OK(rms_dict_add(dict, name, tensor));
    rms_tensor_release(tensor);
    return dict;
}
