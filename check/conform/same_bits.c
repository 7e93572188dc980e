#include "check/conform/same_bits.h"

#include <inttypes.h>
#include <rmsnorm/scalar.h>

#include "check/cases/phrases.h"
#include "check/compare/bits.h"
#include "check/compare/element_name.h"

void require_same_bits(const case_spec *spec, const host_arrays *actual, const host_arrays *other,
                       const char *other_run, fault_kind kind, backend_fault *fault) {
    if (fault->kind) return;
    EACH_CASE_OUTPUT (role, spec) {
        const rms_dtype dtype = dtype_of(spec, role);
        const operand_shape shape = shape_of(spec, role);
        const void *first = actual->of[role], *second = other->of[role];
        for (int64_t i = 0; i < shape.elements; i++) {
            if (canonical_bits(first, dtype, i) == canonical_bits(second, dtype, i)) continue;
            const int digits = significant_digits(dtype);
            set_fault(fault, kind, "%s is %.*g (%#" PRIx64 "), but %s gives %.*g (%#" PRIx64 ")",
                      name_element(role, shape.is_flat, shape.first_row + i / spec->width,
                                   i % spec->width)
                          .text,
                      digits, rms_load(first, dtype, i), load_bits(first, dtype, i), other_run,
                      digits, rms_load(second, dtype, i), load_bits(second, dtype, i));
            add_phrase(fault->traits, sizeof fault->traits, "%s fails", role_name(role));
            return;
        }
    }
}
