#include "check/explain/causes/options.h"

#include <rmsnorm/runtime.h>

#include "check/explain/causes/fits.h"
#include "check/explain/formula/interval.h"
#include "check/length.h"

/* This is small, since trying one more value takes the search as long as trying one more cause. */
enum { LARGEST_PROPOSED_COUNT = 8 };

static void offer_option(const proposal_request *request, double value) {
    norm_theory changed = *request->base;
    set_option_value(&changed.options, request->cause->option, value);
    offer_theory(request, &changed, 0);
}

static void propose_option(const proposal_request *request) {
    const rms_option_info *info = &rms_options[request->cause->option];
    /* An engine may well ignore an option. For every type, that is a value of 0. */
    offer_option(request, 0);
    switch (info->type) {
    case RMS_AS_NUMBER:
        /* A value of 0 may mean that the option is not used, so the fit starts from 1. */
        fit_linear_option(request, 1);
        break;
    case RMS_AS_CHOICE:
        for (int choice = 1; info->choices[choice]; choice++) offer_option(request, choice);
        break;
    case RMS_AS_DTYPE:
        for (int i = 0; i < LENGTH(narrow_dtypes); i++) offer_option(request, narrow_dtypes[i]);
        break;
    case RMS_AS_BOOL: offer_option(request, true); break;
    case RMS_AS_COUNT:
        for (int count = 2; count <= LARGEST_PROPOSED_COUNT; count++) offer_option(request, count);
        break;
    case RMS_AS_FACTOR:
    case RMS_AS_ONE_AXIS:
    case RMS_AS_AXIS: break;
    }
}

static void append_option_value(text_buffer text, int option, const norm_theory *theory) {
    const rms_option_info *info = &rms_options[option];
    const double value = option_value(&theory->options, option);
    switch (info->type) {
    case RMS_AS_NUMBER:
    case RMS_AS_ONE_AXIS:
    case RMS_AS_AXIS: append_text(text, "%.9g", value); break;
    case RMS_AS_FACTOR: append_text(text, "%.9g", value == 0 ? 1 : value); break;
    case RMS_AS_CHOICE: append_text(text, "%s", info->choices[(int)value]); break;
    case RMS_AS_DTYPE:
        append_text(text, "%s", value == 0 ? "none" : rms_dtype_name((rms_dtype)value));
        break;
    case RMS_AS_BOOL: append_text(text, value == 0 ? "false" : "true"); break;
    /* A count of 0 means the default, which is 1. */
    case RMS_AS_COUNT: append_text(text, "%.0f", greater(value, 1)); break;
    }
}

static void describe_option(text_buffer text, const cause_finding *finding) {
    const int option = finding->cause->option;
    append_text(text, "%s is ", option_name(option));
    append_option_value(text, option, finding->theory);
    append_text(text, ", not ");
    append_option_value(text, option, &finding->problem->stated);
}

bool can_be_cause(int option) {
    const rms_option_type type = rms_options[option].type;
    return type != RMS_AS_AXIS && type != RMS_AS_ONE_AXIS && option != RMS_ACCUMULATE;
}

cause_entry with_option_defaults(cause_entry entry) {
#define FIELD_OF_OPTION(number, field, ...) [number] = THEORY_FIELD(options.field),
    static const theory_field fields[RMS_OPTIONS] = {RMS_OPTION_LIST(FIELD_OF_OPTION)};
#undef FIELD_OF_OPTION
    entry.code = option_name(entry.option);
    entry.field = fields[entry.option];
    if (!entry.propose) entry.propose = propose_option;
    if (!entry.describe) entry.describe = describe_option;
    return entry;
}
