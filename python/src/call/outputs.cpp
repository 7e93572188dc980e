#include "python/src/call/outputs.h"

#include <algorithm>
#include <optional>

#include "common/call.h"
#include "python/src/call/operands.h"
#include "python/src/support/errors.h"

namespace {

std::vector<rms_role> list_outputs(rms_direction direction) {
    std::vector<rms_role> roles;
    EACH_OUTPUT (r) {
        if (takes_role(direction, r)) roles.push_back(r);
    }
    return roles;
}

const std::vector<rms_role> &outputs_of(rms_direction direction) {
    // This is never destroyed, since other threads may still be calling while the process exits.
    static const auto &lists =
        *new std::array{list_outputs(RMS_FORWARD), list_outputs(RMS_BACKWARD)};
    return lists[direction];
}

// Returns the strides of a new output, or nothing if it is to be packed in row-major order. With a
// channel axis, a backend would have to transpose an output whose layout is not x's.
std::optional<array_strides> strides_of_output(const python_call &call, rms_role role) {
    if (call.args.options[RMS_CHANNEL_AXIS] == 0 || is_broadcast(role)) return std::nullopt;
    // x's tensor would not do: it forgets the strides of axes of size 1, which PyTorch goes by.
    return dense_strides_like(call.held[RMS_X].described());
}

// Returns new memory on a device, as an object that has __dlpack__ and owns that memory.
nb::object allocate_dlpack_array(rms_device *device, rms_dtype dtype, const rms_shape &shape,
                                 const std::optional<array_strides> &strides) {
    rms_tensor *tensor = nullptr;
    require_ok(rms_tensor_empty(device, dtype, shape, &tensor));
    const nb::capsule owner(
        tensor, [](void *owned) noexcept { rms_tensor_release(static_cast<rms_tensor *>(owned)); });

    std::array<size_t, RMS_MAX_RANK> dims{};
    std::copy_n(shape.dims, shape.rank, dims.begin());
    const rms_location location = rms_device_location(device);
    return nb::ndarray<nb::array_api>(rms_tensor_buffer(tensor).handle,
                                      static_cast<size_t>(shape.rank), dims.data(), owner,
                                      strides ? strides->values.data() : nullptr,
                                      dtype_to_dlpack(dtype), location.memory, location.index)
        .cast();
}

void require_dtype_kept(rms_role role, nb::handle adopted, rms_dtype dtype) {
    const char *name = role_name(role);
    held_array result;
    result.hold_exported(array_library::of(adopted).export_array(adopted, name, access_mode::read),
                         name, access_mode::read);
    if (result.dtype() == dtype_to_dlpack(dtype)) return;
    const char *wanted = long_dtype_name(dtype);
    nb::raise_type_error("%s must be %s, but %s converts that to another dtype; enable %s there "
                         "(in JAX, with jax_enable_x64), or pass NumPy arrays",
                         name, wanted, nb::inst_name(adopted).c_str(), wanted);
}

} // namespace

call_outputs::call_outputs(python_call &call, rms_device *device)
    : call_(call), roles_(outputs_of(call.args.direction)) {
    bool has_dtypes = false;
    for (const rms_role r : roles_) {
        if (call.given[r]) {
            arrays_[r] = nb::borrow(call.given[r]);
        } else if (call.given[rms_roles[r].like]) {
            if (!has_dtypes) require_ok(rms_resolve(&call.args));
            has_dtypes = true;
            arrays_[r] = allocate(r, device);
        }
    }
}

nb::object call_outputs::allocate(rms_role role, rms_device *device) {
    const rms_role like = rms_roles[role].like;
    const rms_dtype dtype = call_.args.dtypes[role];
    const rms_dtype dtype_if_other = dtype == call_.args.dtypes[like] ? RMS_DTYPE_NONE : dtype;
    const nb::handle input = call_.given[like];
    const std::optional<array_strides> strides = strides_of_output(call_, role);

    const array_library library = array_library::of(input);
    nb::object array = strides ? library.empty_strided(input, dtype_if_other, *strides)
                               : library.empty(input, dtype_if_other);
    nb::object exported = array;
    if (array.is_none()) {
        array = allocate_dlpack_array(device, dtype, rms_tensor_shape(call_.args.tensors[like]),
                                      strides);
        static const nb::handle method = interned("__dlpack__");
        exported = array.attr(method)();
        needs_adoption_.set(role);
    }
    // New memory can be written, so we do not ask for the check that access_mode::write makes.
    held_array &held = call_.held[role];
    held.hold_exported(std::move(exported), destination_name(role), access_mode::read);
    call_.args.tensors[role] = held.wrap_on(device);
    return array;
}

nb::object call_outputs::adopt(rms_role role, nb::handle memory) const {
    const rms_role like = rms_roles[role].like;
    const nb::handle input = call_.given[like];
    nb::object adopted = array_library::of(input).adopt(memory, input);

    // A library may silently convert a dtype that it lacks. It evidently has the input's dtype,
    // except that JAX turns float64 into float32 whenever float64 is not enabled at the moment.
    const rms_dtype dtype = call_.args.dtypes[role];
    if (dtype != call_.args.dtypes[like] || dtype == RMS_F64)
        require_dtype_kept(role, adopted, dtype);
    return adopted;
}

nb::object call_outputs::finish() {
    nb::object outputs = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(roles_.size())));
    if (!outputs) throw nb::python_error();
    Py_ssize_t place = 0;
    for (const rms_role r : roles_) {
        if (needs_adoption_[r]) arrays_[r] = adopt(r, arrays_[r]);
        nb::object output = arrays_[r] ? std::move(arrays_[r]) : nb::none();
        PyTuple_SET_ITEM(outputs.ptr(), place++, output.release().ptr());
    }
    return outputs;
}
