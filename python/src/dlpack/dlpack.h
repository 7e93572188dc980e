// Stands in for DLPack's own header, which <rmsnorm/dlpack.h> includes, so that building the
// package does not need it. nanobind has most of the types. The rest follow the layout of
// DLPack 1.x, and name only the fields that we read.
#ifndef PYTHON_DLPACK_DLPACK_H
#define PYTHON_DLPACK_DLPACK_H

#include <nanobind/ndarray.h>

using DLDataType = nanobind::dlpack::dtype;
using DLDevice = nanobind::dlpack::device;
using DLTensor = nanobind::dlpack::dltensor;

using DLDeviceType = int32_t;
enum { kDLCUDAHost = 3, kDLROCMHost = 11, kDLCUDAManaged = 13 };
enum { kDLFloat = 2 };
enum { DLPACK_FLAG_BITMASK_READ_ONLY = 1 << 0, DLPACK_FLAG_BITMASK_IS_COPIED = 1 << 1 };

struct DLPackVersion {
    uint32_t major, minor;
};

struct DLManagedTensorVersioned {
    DLPackVersion version;
    void *unused[2];
    uint64_t flags;
    DLTensor dl_tensor;
};

// The C functions that an array type may offer in its __dlpack_c_exchange_api__.
struct DLPackExchangeAPI {
    DLPackVersion version;
    void *unused[4];
    int (*dltensor_from_py_object_no_sync)(void *object, DLTensor *tensor); // may be NULL
};

#endif
