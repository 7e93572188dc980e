// DLPack's types, for rmsnorm/dlpack.h. Most come with nanobind, so a build needs no other header.
#include <nanobind/ndarray.h>

using DLDevice = nanobind::dlpack::device;
using DLTensor = nanobind::dlpack::dltensor;
using DLDeviceType = int32_t;
enum { kDLCUDAHost = 3, kDLROCMHost = 11, kDLCUDAManaged = 13 };

struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags; // the low two say that it is read-only, or a copy
    DLTensor tensor;
};

struct DLPackExchangeAPI {
    uint32_t major, minor;
    void *earlier_version, *unused[3];
    int (*describe)(void *object, DLTensor *tensor);
};
