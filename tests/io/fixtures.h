/* Files for the tests. A program that links this runs in a scratch folder of its own. */
#ifndef TESTS_IO_FIXTURES_H
#define TESTS_IO_FIXTURES_H

#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>

#include "suite.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* `reference`, open until close_host. */
rms_device *host(void);
void close_host(void);

void put(const char *path, const void *bytes, size_t size);
/* In these two, ' stands for ". NULL data is a hole of that size. */
RMS_PRINTF(2) void put_json(const char *path, const char *format, ...);
void put_safetensors(const char *path, const char *header, const void *data, int64_t size);
void put_npy(const char *path, int version, const char *header, const void *data, size_t size);
/* A safetensors file in which each name, up to a NULL, is the f32 tensor [2, 3]. */
void put_weights(const char *path, const char *const *names);

/* Leaves the scratch folder empty. */
void clear_folder(void);
size_t count_files(void);
bool file_is(const char *path, const char *text);

/* Open, load and release. */
rms_status load_file(const char *path, const char *name, rms_dtype dtype, rms_tensor **tensor);
rms_status try_file(const char *path, const char *name);

/* A tensor of 1, 2, 3, ... in row-major order, and the test for one. */
rms_tensor *counting(rms_dtype dtype, rms_shape shape);
bool is_counting(const rms_tensor *tensor, rms_dtype dtype, const char *shape);
bool file_is_counting(const char *path, const char *name, rms_dtype dtype, const char *shape);

/* Adds the tensor, and releases it. A NULL dict is a new one. */
rms_dict *with(rms_dict *dict, const char *name, rms_tensor *tensor);

#endif
