// A Python array's memory, as a tensor of the C library.
//
// An array is read in one of three ways: through NumPy's __array_struct__, through the C functions
// of DLPack's exchange API (which PyTorch has), or from a DLPack capsule. None of them copies it.
#ifndef PYTHON_ARRAYS_HELD_ARRAY_H
#define PYTHON_ARRAYS_HELD_ARRAY_H

#include <rmsnorm/dlpack.h>

#include "python/src/support/nanobind.h"
#include "python/src/support/owners.h"

enum class access_mode { read, write };

// Keeps one array's memory alive. In each method, `name` is the argument's name for error messages,
// and must be a static string.
class held_array {
  public:
    // The quick way for the commonest array: an exact numpy.ndarray of one of NumPy's own float
    // dtypes, which is aligned, in our byte order and, if need be, writable. For anything else this
    // returns false, and the array has to be exported by its library.
    bool try_hold_plain_numpy(nb::handle array, const char *name, access_mode access);

    // Takes what Library.export returns: a NumPy array, a PyTorch tensor or a DLPack capsule.
    void hold_exported(nb::object exported, const char *name, access_mode access);

    // These need an array to be held.
    const DLTensor &described() const { return described_; }
    DLDataType dtype() const { return described_.dtype; }
    rms_location location() const { return rms_dlpack_location(described_.device); }
    bool is_aligned() const; // whether its address is a multiple of its element size

    // Returns the memory as a tensor of this device. The tensor lasts as long as this object.
    const rms_tensor *wrap_on(rms_device *device);

    // A prepared call keeps that tensor, and gives it to the next array, which has the same layout.
    // wrap_on then only has to change its address.
    owned_tensor take_tensor() { return std::move(tensor_); }
    void reuse_tensor(owned_tensor tensor) { tensor_ = std::move(tensor); }
    bool holds(nb::handle array) const { return owner_.is(array); } // and not a copy of it

  private:
    // NumPy does not report ml_dtypes' bfloat16 as a float. So the caller says which dtype such an
    // array has, or gives RMS_DTYPE_NONE to have it refused.
    bool try_hold_numpy(nb::handle array, access_mode access, rms_dtype dtype_if_not_float);

    const char *name_ = nullptr;
    nb::object owner_; // of the memory, and of the shape and strides in `described_`
    DLTensor described_;
    int64_t numpy_strides_[RMS_MAX_RANK]; // in elements, where NumPy's own are in bytes
    owned_tensor tensor_;
};

#endif
