/* Choosing a backend and opening its devices. The rules in rmsnorm.h apply. */
#ifndef RMSNORM_DEVICE_H
#define RMSNORM_DEVICE_H

#include "types.h"

RMS_BEGIN_DECLS

typedef struct rms_device rms_device;

typedef struct rms_location {
    rms_memory memory;
    int32_t index; /* which device of that kind; ignored for host memory */
} rms_location;

/* Opens "auto", "NAME", or a path with a slash in it; each may end in ":INDEX". NULL or "" takes
 * RMSNORM_BACKEND, and "auto" without it. A device that is already open is shared.
 * RMS_ERROR_NOT_FOUND lists the backends that exist; RMS_ERROR_UNAVAILABLE says why this one
 * cannot be used. Only "auto" ever tries another. */
RMS_EXPORT rms_status rms_device_open(const char *backend, rms_device **device);

/* The same, for memory that you already have: "auto" considers only the backends that work on it
 * and starts no other, and a named backend that does not is RMS_ERROR_ARGUMENT. */
RMS_EXPORT rms_status rms_device_open_for(const char *backend, rms_location location,
                                          rms_device **device);

/* Another device of the same backend. RMS_ERROR_NOT_FOUND past the last one. */
RMS_EXPORT rms_status rms_device_open_beside(const rms_device *open, int32_t index,
                                             rms_device **device);

/* A new device in your own context, whose default stream is `stream`: for "opencl", a
 * cl_command_queue. It can wrap that context's buffers, and its index is one that no other has.
 * RMS_ERROR_UNSUPPORTED for a backend that has no contexts, as cuda needs none. */
RMS_EXPORT rms_status rms_device_adopt(const char *backend, void *stream, rms_device **device);

/* The device closes, and frees its cached scratch, once its tensors and modules are gone too. */
RMS_EXPORT void rms_device_release(rms_device *device);

/* "cpu", "cuda:0": the index shows for device memory, and wherever it is not 0. */
RMS_EXPORT const char *rms_device_name(const rms_device *device);
RMS_EXPORT rms_location rms_device_location(const rms_device *device);
RMS_EXPORT const rms_device_info *rms_device_get_info(const rms_device *device);

/* Waits for the stream's work. RMS_ERROR_DEVICE if any of it failed. */
RMS_EXPORT rms_status rms_device_synchronize(rms_device *device, void *stream);

/* A native stream, for a program that does not link the device's toolkit. On the host it is NULL.
 * RMS_ERROR_UNSUPPORTED if the backend makes none. Destroying one first waits for its work. */
RMS_EXPORT rms_status rms_stream_create(rms_device *device, void **stream);
RMS_EXPORT void rms_stream_destroy(rms_device *device, void *stream);

typedef struct rms_backend_report {
    uint32_t size;
    const char *name;        /* NULL for a search folder that cannot be read */
    const char *path;        /* "" for a registered backend */
    const char *description; /* "" if it has none or did not load */
    const char *problem;     /* why it cannot be used, which is why `auto` passes it; else NULL */
    int32_t priority;
    rms_memory memory; /* 0 if it did not load */
    int32_t device_count;
} rms_backend_report;

/* Loads every backend in search order, tries its first device, and reports it to `visit`. A report
 * lasts for that call, which may open devices. A bad plugin is a report, not a failure. */
RMS_EXPORT rms_status rms_backend_list(void (*visit)(const rms_backend_report *report, void *user),
                                       void *user);

struct rms_backend;

/* The vtable, with NULL for each slot that it lacks, and its state: for tools that test slots. */
RMS_EXPORT const struct rms_backend *rms_device_backend(const rms_device *device, void **state);

/* Adds a statically linked backend, ahead of any file of its name, for the life of the process.
 * RMS_ERROR_UNAVAILABLE if its vtable is unusable. Up to 32; a repeat does nothing. Any thread. */
RMS_EXPORT rms_status rms_backend_register(const struct rms_backend *(*entry)(uint32_t));

/* Further plugin folders, separated by colons, to search after those of RMSNORM_PLUGIN_PATH; NULL
 * for none. The string is not copied: keep it while the library may search. Any thread. */
RMS_EXPORT void rms_set_plugin_folders(const char *folders);

RMS_END_DECLS

#endif
