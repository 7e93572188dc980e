// Calls into the Python package rmsnorm._arrays, which knows how each array library works. This is
// the only file that does, and each function here is documented at its namesake there.
#ifndef PYTHON_ARRAYS_LIBRARY_H
#define PYTHON_ARRAYS_LIBRARY_H

#include "python/src/arrays/dtypes.h"
#include "python/src/arrays/held_array.h"
#include "python/src/arrays/strides.h"
#include "python/src/support/package.h"

// An import may release the GIL, so it must not happen while a static is being initialized: another
// thread could then wait for that static with the GIL held.
inline nb::handle arrays_package() {
    static nb::handle package;
    if (!package) package = import_from_package("_arrays").release();
    return package;
}

inline nb::object dtype_name(nb::handle dtype) {
    static const nb::handle function = interned("dtype_name");
    return arrays_package().attr(function)(dtype);
}

inline void refuse_mixed_libraries_on_device(nb::handle array, const char *name, nb::handle x) {
    static const nb::handle function = interned("refuse_mixed_libraries_on_device");
    arrays_package().attr(function)(array, name, x);
}

// A Python Queue, or None for the device's default stream.
class stream_queue {
  public:
    explicit stream_queue(nb::object queue) : queue_(std::move(queue)) {}

    bool is_default() const { return queue_.is_none(); }

    void *stream() const {
        static const nb::handle field = interned("stream");
        return is_default() ? nullptr : to_pointer(queue_.attr(field));
    }

    nb::object allocate(int64_t bytes) const {
        static const nb::handle field = interned("allocate");
        return queue_.attr(field)(bytes);
    }

    void *address_of(nb::handle memory) const {
        static const nb::handle field = interned("address_of");
        return to_pointer(queue_.attr(field)(memory));
    }

  private:
    static void *to_pointer(const nb::object &integer) {
        return reinterpret_cast<void *>(nb::cast<uintptr_t>(integer));
    }

    nb::object queue_;
};

// A Python Library.
class array_library {
  public:
    static array_library of(nb::handle array) {
        // Most programs pass one type of array, so remembering the latest saves a call into Python.
        // This is never destroyed, since that would happen after the interpreter is gone.
        static auto &latest = *new library_of_type;
        if (!array.type().is(latest.type)) {
            nb::object library = arrays_package().attr("library_of")(array.type());
            latest = {nb::borrow(array.type()), std::move(library)};
        }
        return array_library(latest.library);
    }

    nb::object export_array(nb::handle array, const char *name, access_mode access) const {
        static const nb::handle method = interned("export");
        return library_.attr(method)(array, name, access == access_mode::write);
    }

    nb::object realign(nb::handle array) const { return library_.attr("realign")(array); }

    // RMS_DTYPE_NONE asks for the dtype of `like`.
    nb::object empty(nb::handle like, rms_dtype dtype) const {
        static const nb::handle method = interned("empty");
        return library_.attr(method)(like, dtype_to_python(dtype));
    }

    nb::object empty_strided(nb::handle like, rms_dtype dtype, const array_strides &strides) const {
        static const nb::handle method = interned("empty_strided");
        nb::list values;
        for (int axis = 0; axis < strides.rank; axis++) values.append(strides.values[axis]);
        return library_.attr(method)(like, dtype_to_python(dtype), values);
    }

    nb::object adopt(nb::handle memory, nb::handle like) const {
        static const nb::handle method = interned("adopt");
        return library_.attr(method)(memory, like);
    }

    stream_queue queue(nb::handle array) const {
        static const nb::handle method = interned("queue");
        return stream_queue(library_.attr(method)(array));
    }

  private:
    struct library_of_type {
        nb::object type, library;
    };

    explicit array_library(nb::object library) : library_(std::move(library)) {}

    nb::object library_;
};

#endif
