// rmsnorm._native: arrays in, one C call, a result or an exception out. Python supplies the rest.
#ifndef PYTHON_NATIVE_H
#define PYTHON_NATIVE_H

#include <array>
#include <memory>
#include <unistd.h>

#include <nanobind/nanobind.h>

#include <rmsnorm/check.h>
#include <rmsnorm/dlpack.h>

#include "common/call.h"

namespace nb = nanobind;

// Raises rms_last_error(), after the name of the argument that caused it.
[[noreturn]] void raise_error(rms_status status, const char *argument = nullptr);

inline void require(rms_status status, const char *argument = nullptr) {
    if (status != RMS_OK) raise_error(status, argument);
}

// While the interpreter exits, it ends a daemon thread that asks for the GIL by unwinding its
// stack. That would run our destructors without the GIL, so such a thread waits for the exit
// instead.
template <typename Work> rms_status without_gil(Work work) {
    PyThreadState *const thread = PyEval_SaveThread();
    const rms_status status = work();
    try {
        PyEval_RestoreThread(thread);
    } catch (...) {
        for (;;) pause();
    }
    return status;
}

// Paths and plugin text need not be UTF-8. NULL is None.
nb::object text(const char *bytes);

// A string that lasts as long as the process, for quick lookups.
inline nb::handle interned(const char *name) { return PyUnicode_InternFromString(name); }

// Tells the core of the backends that pip installed. Call it before a search. Needs the GIL.
void find_installed_plugins();

// As rms_device_open_for, from a cache that follows the environment. `backend` is a name, a path or
// None, and a location of no memory means any. Needs the GIL. The device is never closed.
rms_device *device_for(nb::handle backend, rms_location location);

// One array's memory, held for a call.
class held_array {
  public:
    // False unless it is a NumPy array of an IEEE dtype that can be used as it is.
    bool hold_plain(nb::handle array, bool writes);
    // From what _arrays.export gave, or a PyTorch tensor.
    void hold(nb::object exported, const char *name, bool writes);

    const DLTensor &described() const { return described_; }
    // The C library's view of it, which lasts as long as this.
    const rms_tensor *on(rms_device *device, const char *name);

  private:
    bool hold_numpy(nb::handle array, bool writes, bool may_be_bfloat16);

    nb::object owner_;
    DLTensor described_;
    int64_t strides_[RMS_MAX_RANK];
    struct release {
        void operator()(rms_tensor *tensor) const { rms_tensor_release(tensor); }
    };
    std::unique_ptr<rms_tensor, release> tensor_;
};

// New packed memory on a device, as an object with __dlpack__.
nb::object new_array(rms_device *device, rms_dtype dtype, rms_shape shape);

struct keyword_values {
    nb::handle names; // a tuple
    PyObject *const *values;
};

// A call's keywords: the names in the tables of args.h, and OUTPUT_dtype. `arrays` is the module
// _arrays, or None where every array is a PyTorch tensor that may be used as it is.
class keyword_call {
  public:
    keyword_call(nb::handle arrays, keyword_values keywords, bool reads_outputs = false);

    rms_location location() const { return rms_dlpack_location(held_[RMS_X].described().device); }
    void place_on(rms_device *device);
    // Makes each output that was given as None, and returns them all in the order of their roles.
    nb::list make_outputs(rms_device *device);
    // Hands the outputs that we allocated to the libraries of their inputs.
    void adopt_outputs(nb::list &outputs);
    // The Queue of x's library, or None.
    nb::object queue() const;

    rms_args args = rms_args_defaults();

  private:
    void hold(rms_role role, nb::handle array, bool writes);
    void require_dtype_kept(rms_role role, nb::handle adopted) const;

    nb::object library_of(nb::handle array) const;

    nb::handle arrays_;
    nb::object library_; // x's, unless that is a plain NumPy array
    std::array<nb::handle, RMS_ROLES> given_;
    std::array<held_array, RMS_ROLES> held_;
    std::array<bool, RMS_ROLES> is_ours_{};
};

const char *long_name(rms_dtype dtype);

// The native stream of a Queue, or the default one for None.
inline void *stream_of(nb::handle queue) {
    return queue.is_none() ? nullptr
                           : reinterpret_cast<void *>(nb::cast<uintptr_t>(queue.attr("stream")));
}

// A call whose arrays, outputs included, are only copied from.
class judged_call {
  public:
    judged_call(nb::handle arrays, const nb::kwargs &keywords);

    // Runs a C function once the arrays' queue has finished with them.
    template <typename Work> void run(Work work) {
        require(without_gil([&] {
            const rms_status status = home_ ? rms_device_synchronize(home_, stream_) : RMS_OK;
            return status == RMS_OK ? work() : status;
        }));
    }

    keyword_call call;

  private:
    rms_device *home_ = nullptr;
    void *stream_ = nullptr;
};

nb::dict describe(const rms_difference &difference);

void bind_reports(nb::module_ &module);
void bind_explain(nb::module_ &module);

#endif
