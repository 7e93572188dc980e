// rmsnorm._native: arrays in, one C call, a result or an exception out. Python supplies the rest.
#ifndef PYTHON_NATIVE_H
#define PYTHON_NATIVE_H

#include <memory>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <rmsnorm/rmsnorm.h>

namespace nb = nanobind;

// Raises rms_last_error(), after the name of the argument that caused it.
[[noreturn]] void raise_error(rms_status status, const char *argument);

inline void require(rms_status status, const char *argument = nullptr) {
    if (status != RMS_OK) raise_error(status, argument);
}

template <typename Work> rms_status without_gil(Work work) {
    const nb::gil_scoped_release released;
    return work();
}

// The native stream of a Queue from _arrays.py.
inline void *stream_of(nb::handle queue) {
    return reinterpret_cast<void *>(nb::cast<uintptr_t>(queue.attr("stream")));
}

// Paths and plugin text need not be UTF-8. NULL is None.
nb::object text(const char *bytes);

// As rms_device_open_for, from a cache that follows the environment. `backend` is bytes or None,
// and a location of no memory means any. Needs the GIL. The device is never closed.
rms_device *device_for(nb::handle backend, rms_location location);

struct release_tensor {
    void operator()(rms_tensor *tensor) const { rms_tensor_release(tensor); }
};
using owned_tensor = std::unique_ptr<rms_tensor, release_tensor>;

// One argument's memory, held for a call. It comes as a NumPy array, a DLPack capsule, or None.
class operand {
  public:
    enum access { input, output };
    operand(const char *name, nb::handle source, access wanted = input);

    rms_location location() const;
    // The C library's view of it, which lasts as long as this. NULL for None.
    rms_tensor *on(rms_device *device);

  private:
    const char *name_;
    nb::ndarray<nb::ro> array_;
    owned_tensor tensor_;
};

// "bfloat16" and so on. None is RMS_DTYPE_NONE.
rms_dtype dtype_named(nb::handle name);

// An option as a double. nanobind's own error would list our private signature instead of `name`.
double number(const char *name, nb::handle value);

// How many dimensions of x there are from `axis` on. None gives 0, the C library's choice.
int32_t normalized_rank(const rms_tensor *x, nb::handle axis);

void bind_arrays(nb::module_ &module);
void bind_functions(nb::module_ &module);
void bind_reports(nb::module_ &module);

#endif
