#include "check/cases/case_list.h"

#include <stdlib.h>

#include "check/compare/bits.h"
#include "check/compare/hash.h"
#include "common/private_api.h"

/* Only the operands and options that a case uses go into its seed. So adding an operand or an
 * option to the library changes no existing seed. */
static uint32_t seed_of(const case_spec *spec) {
    uint64_t hash = 0;
    for (int axis = 0; axis < OUTER_AXES; axis++)
        hash = extend_hash(hash, (uint64_t)spec->outer[axis]);
    hash = extend_hash(hash, (uint64_t)spec->width);
    hash = extend_hash(hash, spec->values);
    hash = extend_hash(hash, (uint64_t)spec->first_special_row);
    hash = extend_hash(hash, spec->mode);
    EACH_CASE_OPERAND (role, spec) {
        /* The shifts keep the four numbers from cancelling each other. */
        const case_operand *operand = &spec->operands[role];
        hash = mix_bits(hash + (role | operand->overwrites << 5 | operand->layout << 10 |
                                operand->dtype << 16));
        if (is_modulated(spec, role)) hash = extend_hash(hash, operand->broadcast_axes);
    }
    EACH_OPTION (option) {
        const double value = option_value(&spec->options, option);
        if (value != 0) hash = mix_bits(hash + bits_of_double(value) + (uint64_t)option);
    }
    return (uint32_t)hash;
}

void add_case(case_list *list, case_spec spec) {
    spec.position = list->count++;
    if (!list->specs) return;
    spec.seed = seed_of(&spec);
    /* One case in four uses the core's scratch, and the others bring one that has guards. */
    spec.has_own_scratch = mix_bits(spec.seed) % 4 != 0;
    spec.is_typical = spec.values == VALUES_RANDOM && !spec.title;
    list->specs[spec.position] = spec;
}

/* qsort is not stable, so cases of one size are ordered by their positions. */
static int compare_sizes(const void *first, const void *second) {
    const case_spec *a = first, *b = second;
    const int64_t size_of_a = row_count(a) * a->width, size_of_b = row_count(b) * b->width;
    if (size_of_a != size_of_b) return size_of_a < size_of_b ? -1 : 1;
    return a->position - b->position;
}

rms_status build_case_list(void (*add_all)(case_list *list), case_list *list) {
    case_list counted = {0};
    add_all(&counted);
    *list = (case_list){.specs = rms_allocate((size_t)counted.count, sizeof *list->specs)};
    if (!list->specs) return RMS_ERROR_MEMORY;
    add_all(list);
    qsort(list->specs, (size_t)list->count, sizeof *list->specs, compare_sizes);
    return RMS_OK;
}

void release_case_list(case_list *list) { rms_free(list->specs); }
