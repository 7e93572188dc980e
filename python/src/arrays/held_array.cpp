#include "python/src/arrays/held_array.h"

#include <algorithm>
#include <array>
#include <string>

#include "common/private_api.h"
#include "python/src/arrays/dtypes.h"
#include "python/src/support/errors.h"

namespace {

// NumPy's PyArrayInterface, which __array_struct__ points to. Unlike NumPy's other protocols, it
// also describes an array of bfloat16.
struct numpy_interface {
    int always_two;
    int rank;
    char kind; // 'f' for NumPy's own floats
    int item_size;
    int flags;
    int64_t *shape;
    int64_t *strides; // in bytes
    void *data;
};

constexpr int numpy_aligned = 0x100;
constexpr int numpy_native_byte_order = 0x200;
constexpr int numpy_writable = 0x400;

// numpy.ndarray, and the descriptor of its __array_struct__. We do not import NumPy, so both are
// null until one of its arrays comes. They are never freed, and the GIL guards them.
nb::handle ndarray_type, array_struct_descriptor;

bool is_exactly_ndarray(nb::handle array) {
    if (!ndarray_type && strcmp(Py_TYPE(array.ptr())->tp_name, "numpy.ndarray") == 0) {
        array_struct_descriptor = nb::getattr(array.type(), "__array_struct__").release();
        ndarray_type = array.type();
    }
    return array.type().is(ndarray_type);
}

// Gives array.__array_struct__ for an exact ndarray, without looking that name up each time.
nb::object array_struct_of(nb::handle array) {
    PyObject *const descriptor = array_struct_descriptor.ptr();
    PyObject *const capsule = Py_TYPE(descriptor)->tp_descr_get(descriptor, array.ptr(), nullptr);
    if (!capsule) throw nb::python_error();
    return nb::steal(capsule);
}

[[noreturn]] void refuse_dlpack_dtype(const char *name, DLDataType dtype) {
    constexpr std::array by_code{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
    std::string spelled = dtype.code < by_code.size() ? by_code[dtype.code] : "a narrow float";
    spelled += std::to_string(dtype.bits);
    if (dtype.lanes != 1) spelled += "x" + std::to_string(dtype.lanes);
    nb::raise_type_error("%s is %s, but must be " SUPPORTED_DTYPES, name, spelled.c_str());
}

[[noreturn]] void refuse_later_dlpack(const char *name) {
    RAISE_VALUE_ERROR("%s has a later DLPack than version 1; pass it as a NumPy array", name);
}

// The capsule is not consumed, so it frees the tensor itself once its last reference is gone.
DLTensor read_capsule(PyObject *capsule, const char *name, access_mode access) {
    const bool is_versioned = PyCapsule_IsValid(capsule, "dltensor_versioned") != 0;
    const void *contents =
        PyCapsule_GetPointer(capsule, is_versioned ? "dltensor_versioned" : "dltensor");
    if (!contents) throw nb::python_error();

    if (!is_versioned) {
        if (access == access_mode::write)
            RAISE_VALUE_ERROR("%s may be immutable: its library's DLPack is too old to say", name);
        return *static_cast<const DLTensor *>(contents);
    }
    const auto *managed = static_cast<const DLManagedTensorVersioned *>(contents);
    if (managed->version.major != 1) refuse_later_dlpack(name);
    // What we wrote to a copy would never reach the caller's array.
    constexpr uint64_t unwritable = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
    if (access == access_mode::write && (managed->flags & unwritable))
        RAISE_VALUE_ERROR("%s is read-only", name);
    return managed->dl_tensor;
}

// Raises the pending exception again as a BufferError, with only the first line of its message.
// PyTorch puts a C++ backtrace after that.
[[noreturn]] void raise_export_failure(const char *name) {
    const std::string message = nb::str(nb::python_error().value()).c_str();
    const std::string first_line = message.substr(0, message.find('\n'));
    throw nb::buffer_error((name + (": " + first_line)).c_str());
}

const DLPackExchangeAPI &exchange_api_of(nb::handle array, const char *name) {
    // Every PyTorch tensor has the same capsule, so we remember the latest. The GIL guards these.
    static PyObject *latest_capsule; // a reference of our own, so that its address cannot be reused
    static const DLPackExchangeAPI *latest_api;

    static const nb::handle attribute = interned("__dlpack_c_exchange_api__");
    const nb::object capsule = nb::getattr(array.type(), attribute, nb::none());
    if (latest_api && capsule.ptr() == latest_capsule) return *latest_api;
    if (capsule.is_none()) nb::raise_type_error("%s did not export a DLPack tensor", name);
    const auto *api = static_cast<const DLPackExchangeAPI *>(
        PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (!api) throw nb::python_error();
    if (api->version.major != 1 || !api->dltensor_from_py_object_no_sync) refuse_later_dlpack(name);
    latest_api = api;
    Py_XSETREF(latest_capsule, capsule.inc_ref().ptr());
    return *api;
}

// This is several times as fast as making a capsule.
DLTensor read_through_exchange_api(nb::handle array, const char *name) {
    DLTensor described;
    if (exchange_api_of(array, name).dltensor_from_py_object_no_sync(array.ptr(), &described) != 0)
        raise_export_failure(name);
    return described;
}

} // namespace

bool held_array::try_hold_numpy(nb::handle array, access_mode access,
                                rms_dtype dtype_if_not_float) {
    owner_ = array_struct_of(array);
    const auto &numpy =
        *static_cast<const numpy_interface *>(PyCapsule_GetPointer(owner_.ptr(), nullptr));

    int needed_flags = numpy_aligned | numpy_native_byte_order;
    if (access == access_mode::write) needed_flags |= numpy_writable;
    if ((numpy.flags & needed_flags) != needed_flags) return false;

    described_.dtype = dtype_to_dlpack(dtype_if_not_float);
    if (numpy.kind == 'f') {
        described_.dtype.code = kDLFloat;
        described_.dtype.bits = static_cast<uint8_t>(8 * numpy.item_size);
    }
    if (!is_supported(described_.dtype)) return false;

    // A shift is much quicker than a division. An array of too high a rank is refused in wrap_on.
    const int log2_item_size = __builtin_ctz(numpy.item_size);
    for (int axis = 0; axis < std::min(numpy.rank, RMS_MAX_RANK); axis++)
        numpy_strides_[axis] = numpy.strides[axis] >> log2_item_size;
    described_.data = numpy.data;
    described_.device = {RMS_MEMORY_HOST, 0};
    described_.ndim = numpy.rank;
    described_.shape = numpy.shape;
    described_.strides = numpy_strides_;
    return true;
}

bool held_array::try_hold_plain_numpy(nb::handle array, const char *name, access_mode access) {
    name_ = name;
    return is_exactly_ndarray(array) && try_hold_numpy(array, access, RMS_DTYPE_NONE);
}

void held_array::hold_exported(nb::object exported, const char *name, access_mode access) {
    name_ = name;
    if (is_exactly_ndarray(exported)) {
        // NumPy.export has checked the dtype, the alignment and the byte order. So a dtype that is
        // not one of NumPy's own is bfloat16, and only the writable flag can be missing.
        if (!try_hold_numpy(exported, access, RMS_BF16)) RAISE_VALUE_ERROR("%s is read-only", name);
        return;
    }
    owner_ = std::move(exported);
    described_ = PyCapsule_CheckExact(owner_.ptr()) ? read_capsule(owner_.ptr(), name, access)
                                                    : read_through_exchange_api(owner_, name);
    if (!is_supported(described_.dtype)) refuse_dlpack_dtype(name, described_.dtype);
}

bool held_array::is_aligned() const {
    const uintptr_t address = reinterpret_cast<uintptr_t>(described_.data) + described_.byte_offset;
    return (address & (described_.dtype.bits / 8 - 1)) == 0; // every size is a power of 2
}

const rms_tensor *held_array::wrap_on(rms_device *device) {
    if (tensor_ && rms_tensor_device(tensor_.get()) == device) {
        const rms_buffer buffer{described_.data, static_cast<int64_t>(described_.byte_offset)};
        require_ok(rms_tensor_rewrap(tensor_.get(), buffer), name_);
        return tensor_.get();
    }
    rms_tensor *wrapped = nullptr;
    require_ok(rms_tensor_from_dlpack(device, &described_, nullptr, nullptr, &wrapped), name_);
    tensor_.reset(wrapped);
    return wrapped;
}
