// From an array of any library to an rms_tensor.
#include <algorithm>
#include <string>

#include "native.h"

namespace {

// NumPy's __array_struct__, which unlike its other protocols describes bfloat16 too.
struct numpy_interface {
    int two, rank;
    char kind;
    int item_size, flags;
    int64_t *shape, *strides;
    void *data;
};
constexpr int numpy_usable = 0x300, numpy_writable = 0x400; // aligned, and in our byte order

[[noreturn]] void refuse(const char *name, const char *problem) {
    raise_error(rms_set_error(RMS_ERROR_ARGUMENT, "%s %s", name, problem));
}

[[noreturn]] void refuse_dtype(const char *name, nb::dlpack::dtype dtype) {
    constexpr std::array kinds{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
    std::string spelled = dtype.code < kinds.size() ? kinds[dtype.code] : "a narrow float";
    spelled += std::to_string(dtype.bits);
    if (dtype.lanes != 1) spelled += "x" + std::to_string(dtype.lanes);
    nb::raise_type_error("%s is %s, but must be float16, bfloat16, float32 or float64", name,
                         spelled.c_str());
}

nb::dlpack::dtype to_dlpack(rms_dtype dtype) {
    return {static_cast<uint8_t>(dtype & 0xff), static_cast<uint8_t>(dtype >> 8), 1};
}

bool is_known(nb::dlpack::dtype dtype) {
    return dtype.lanes == 1 &&
           rms_dtype_feature(static_cast<rms_dtype>(dtype.code | dtype.bits << 8));
}

bool is_numpy(nb::handle array) {
    return strcmp(Py_TYPE(array.ptr())->tp_name, "numpy.ndarray") == 0;
}

// The capsule is not consumed, so it frees the tensor when it goes.
DLTensor read_capsule(PyObject *capsule, const char *name, bool writes) {
    const bool versioned = PyCapsule_IsValid(capsule, "dltensor_versioned") != 0;
    const void *pointer =
        PyCapsule_GetPointer(capsule, versioned ? "dltensor_versioned" : "dltensor");
    if (!pointer) throw nb::python_error();
    if (!versioned && writes)
        refuse(name, "may be immutable: its library's DLPack is too old to say");
    if (!versioned) return *static_cast<const DLTensor *>(pointer);
    const auto *managed = static_cast<const DLManagedTensorVersioned *>(pointer);
    if (managed->major != 1) refuse(name, "has a later DLPack than version 1");
    if (writes && managed->flags & 3) refuse(name, "is read-only");
    return managed->tensor;
}

// Several times quicker than a capsule.
DLTensor read_by_exchange(nb::handle array, const char *name) {
    static const nb::handle attribute = interned("__dlpack_c_exchange_api__");
    const nb::object capsule = nb::getattr(array.type(), attribute, nb::none());
    if (capsule.is_none()) nb::raise_type_error("%s did not export a DLPack tensor", name);
    const auto *api = static_cast<const DLPackExchangeAPI *>(
        PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (api && (api->major != 1 || !api->describe))
        refuse(name, "has a later DLPack than version 1");
    if (!api) throw nb::python_error();
    DLTensor described;
    if (api->describe(array.ptr(), &described) == 0) return described;
    const std::string cause = nb::str(nb::python_error().value()).c_str(); // with a backtrace
    throw nb::buffer_error((name + (": " + cause.substr(0, cause.find('\n')))).c_str());
}

} // namespace

bool held_array::hold_numpy(nb::handle array, bool writes, bool may_be_bfloat16) {
    static const nb::handle attribute = interned("__array_struct__");
    owner_ = nb::getattr(array, attribute);
    const auto &seen =
        *static_cast<const numpy_interface *>(PyCapsule_GetPointer(owner_.ptr(), nullptr));
    const int needed = numpy_usable | (writes ? numpy_writable : 0);
    described_.dtype = seen.kind == 'f'
                           ? nb::dlpack::dtype{2, static_cast<uint8_t>(8 * seen.item_size), 1}
                           : to_dlpack(may_be_bfloat16 ? RMS_BF16 : RMS_DTYPE_NONE);
    if ((seen.flags & needed) != needed || !is_known(described_.dtype)) return false;
    for (int axis = 0; axis < std::min(seen.rank, RMS_MAX_RANK); axis++)
        strides_[axis] = seen.strides[axis] >> __builtin_ctz(seen.item_size);
    described_.data = seen.data;
    described_.device = {RMS_MEMORY_HOST, 0};
    described_.ndim = seen.rank;
    described_.shape = seen.shape;
    described_.strides = strides_;
    return true;
}

bool held_array::hold_plain(nb::handle array, bool writes) {
    return is_numpy(array) && hold_numpy(array, writes, false);
}

void held_array::hold(nb::object exported, const char *name, bool writes) {
    if (is_numpy(exported)) {
        if (!hold_numpy(exported, writes, true)) refuse(name, "is read-only");
        return;
    }
    owner_ = std::move(exported);
    described_ = PyCapsule_CheckExact(owner_.ptr()) ? read_capsule(owner_.ptr(), name, writes)
                                                    : read_by_exchange(owner_, name);
    if (!is_known(described_.dtype)) refuse_dtype(name, described_.dtype);
}

const rms_tensor *held_array::on(rms_device *device, const char *name) {
    rms_tensor *wrapped = nullptr;
    require(rms_tensor_from_dlpack(device, &described_, nullptr, nullptr, &wrapped), name);
    tensor_.reset(wrapped);
    return wrapped;
}

nb::object new_array(rms_device *device, rms_dtype dtype, rms_shape shape) {
    rms_tensor *made = nullptr;
    require(rms_tensor_empty(device, dtype, shape, &made));
    const nb::capsule owner(
        made, [](void *tensor) noexcept { rms_tensor_release(static_cast<rms_tensor *>(tensor)); });
    std::array<size_t, RMS_MAX_RANK> dims{};
    std::copy_n(shape.dims, shape.rank, dims.begin());
    const rms_location location = rms_device_location(device);
    return nb::ndarray<nb::array_api>(rms_tensor_buffer(made).handle,
                                      static_cast<size_t>(shape.rank), dims.data(), owner, nullptr,
                                      to_dlpack(dtype), location.memory, location.index)
        .cast();
}
