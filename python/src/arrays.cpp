// Between DLPack and rms_tensor.
#include <algorithm>
#include <array>
#include <string>

#include <sys/mman.h>

#include "native.h"

using namespace nb::literals;

namespace {

constexpr struct {
    const char *name;
    rms_dtype dtype;
} dtypes[] = {
    {"float32", RMS_F32}, {"bfloat16", RMS_BF16}, {"float16", RMS_F16}, {"float64", RMS_F64}};

nb::dlpack::dtype to_dlpack(rms_dtype dtype) {
    return {static_cast<uint8_t>(dtype & 0xff), static_cast<uint8_t>(dtype >> 8), 1};
}

rms_dtype from_dlpack(nb::dlpack::dtype dtype, const char *argument) {
    for (const auto &known : dtypes) {
        if (to_dlpack(known.dtype) == dtype) return known.dtype;
    }
    constexpr std::array kinds{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
    std::string name = dtype.code < kinds.size() ? kinds[dtype.code] : "a narrow float";
    name += std::to_string(dtype.bits);
    if (dtype.lanes != 1) name += "x" + std::to_string(dtype.lanes);
    nb::raise_type_error("%s is %s, but must be float16, bfloat16, float32 or float64", argument,
                         name.c_str());
}

// New packed memory on the device that `backend` picks for `like`, as an object with __dlpack__.
nb::ndarray<nb::array_api> empty_like(nb::handle like, nb::handle dtype_name, nb::handle backend) {
    operand model("x", like);
    const rms_location location = model.location();
    rms_device *device = device_for(backend, location);
    const rms_tensor *seen = model.on(device);
    const rms_shape shape = rms_tensor_shape(seen);
    const rms_dtype dtype = dtype_name.is_none() ? rms_tensor_dtype(seen) : dtype_named(dtype_name);

    rms_tensor *made = nullptr;
    require(rms_tensor_empty(device, dtype, shape, &made));
    const nb::capsule owner(
        made, [](void *tensor) noexcept { rms_tensor_release(static_cast<rms_tensor *>(tensor)); });
    std::array<size_t, RMS_MAX_RANK> dims{};
    std::copy_n(shape.dims, shape.rank, dims.begin());
    return {rms_tensor_buffer(made).handle,
            static_cast<size_t>(shape.rank),
            dims.data(),
            owner,
            nullptr,
            to_dlpack(dtype),
            location.memory,
            location.index};
}

// NumPy exports no bfloat16, so it sends the bits as uint16 to be renamed here.
nb::ndarray<> as_bfloat16(nb::handle array) {
    const auto bits = nb::cast<nb::ndarray<const uint16_t, nb::device::cpu>>(array, false);
    return {const_cast<uint16_t *>(bits.data()),
            bits.ndim(),
            reinterpret_cast<const size_t *>(bits.shape_ptr()),
            array,
            bits.stride_ptr(),
            to_dlpack(RMS_BF16)};
}

// Fresh memory costs a page fault for every 4 KiB, which is several times the norm itself.
void advise_huge_pages(uintptr_t address, uintptr_t bytes) {
    constexpr uintptr_t huge_page = uintptr_t{2} << 20;
    const uintptr_t first = (address + huge_page - 1) & -huge_page;
    const uintptr_t end = (address + bytes) & -huge_page;
    if (first < end) (void)madvise(reinterpret_cast<void *>(first), end - first, MADV_HUGEPAGE);
}

} // namespace

operand::operand(const char *name, nb::handle source, access wanted) : name_(name) {
    if (source.is_none()) return;
    if (wanted == output) {
        nb::ndarray<> writable;
        if (!nb::try_cast(source, writable, false))
            raise_error(rms_set_error(RMS_ERROR_ARGUMENT, "%s is read-only", name), nullptr);
        array_ = nb::ndarray<nb::ro>(writable);
    } else if (!nb::try_cast(source, array_, false)) {
        nb::raise_type_error("%s did not export a DLPack tensor", name);
    }
}

rms_location operand::location() const {
    switch (array_.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
    case nb::device::rocm_host::value: return {RMS_MEMORY_HOST, 0};
    case nb::device::cuda_managed::value: return {RMS_MEMORY_CUDA, array_.device_id()};
    default: return {array_.device_type(), array_.device_id()};
    }
}

rms_tensor *operand::on(rms_device *device) {
    if (!array_.is_valid()) return nullptr;
    if (array_.ndim() > RMS_MAX_RANK)
        raise_error(rms_set_error(RMS_ERROR_ARGUMENT, "%s has %zu dimensions, but the most is %d",
                                  name_, array_.ndim(), RMS_MAX_RANK),
                    nullptr);
    rms_external external{};
    external.size = sizeof external;
    external.location = location();
    external.buffer = {array_.data_handle(), static_cast<int64_t>(array_.byte_offset())};
    external.dtype = from_dlpack(array_.dtype(), name_);
    external.shape.rank = static_cast<int32_t>(array_.ndim());
    std::copy_n(array_.shape_ptr(), array_.ndim(), external.shape.dims);
    external.strides = array_.stride_ptr();
    rms_tensor *wrapped = nullptr;
    require(rms_tensor_wrap(device, &external, &wrapped), name_);
    tensor_.reset(wrapped);
    return wrapped;
}

rms_dtype dtype_named(nb::handle name) {
    if (name.is_none()) return RMS_DTYPE_NONE;
    const char *wanted = nb::cast<const char *>(name);
    for (const auto &known : dtypes) {
        if (strcmp(known.name, wanted) == 0) return known.dtype;
    }
    nb::raise_type_error("unknown dtype %s", wanted);
}

double number(const char *name, nb::handle value) {
    double converted = 0;
    if (nb::try_cast(value, converted)) return converted;
    nb::raise_type_error("%s must be a number, not %s", name, Py_TYPE(value.ptr())->tp_name);
}

int32_t normalized_rank(const rms_tensor *x, nb::handle axis) {
    if (axis.is_none() || !x) return 0;
    int64_t first = 0;
    if (!nb::try_cast(axis, first))
        nb::raise_type_error("axis must be one integer, the first normalized dimension, not %s",
                             nb::repr(axis).c_str());
    const rms_shape shape = rms_tensor_shape(x);
    if (first < -shape.rank || first >= shape.rank)
        raise_error(rms_set_error(RMS_ERROR_ARGUMENT, "x of shape %s has no axis %lld",
                                  rms_shape_format(shape).text, static_cast<long long>(first)),
                    nullptr);
    return static_cast<int32_t>(first < 0 ? -first : shape.rank - first);
}

void bind_arrays(nb::module_ &module) {
    module.def("empty_like", empty_like, "like"_a, "dtype"_a.none(), "backend"_a.none());
    module.def("as_bfloat16", as_bfloat16);
    module.def("advise_huge_pages", advise_huge_pages);
    module.def("is_versioned", [](nb::handle capsule) {
        return PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0;
    });
}
