/* An explanation's options as the arguments of `rmsnorm forward`, or of `backward`. */
#include <math.h>
#include <stdlib.h>

#include "cli/cli.h"

static void add(json_t **list, const char *flag, const char *value) {
    cli_json_append(list, json_sprintf("--%s", flag));
    cli_json_append(list, cli_json_text(value));
}

static void add_option(json_t **list, int o, double value) {
    const rms_option_info *option = &rms_options[o];
    if (!option_flag((int)(option - rms_options))) return;
    char number[32];
    for (int digits = 6; digits <= 17; digits++) {
        (void)snprintf(number, sizeof number, "%.*g", digits, value);
        if (strtod(number, NULL) == value) break;
    }
    switch (option->type) {
    case RMS_AS_DTYPE:
        add(list, value != 0 ? option_flag((int)(option - rms_options)) : "rounding",
            value != 0 ? rms_dtype_name((rms_dtype)value) : "once");
        break;
    case RMS_AS_CHOICE:
        add(list, option_flag((int)(option - rms_options)), option->choices[(int)value]);
        break;
    case RMS_AS_COUNT:
        add(list, option_flag((int)(option - rms_options)), value != 0 ? number : "1");
        break;
    case RMS_AS_NUMBER:
    case RMS_AS_AXIS: add(list, option_flag((int)(option - rms_options)), number); break;
    case RMS_AS_BOOL: break;
    }
}

json_t *cli_arguments(const cli_call_options *typed, const cli_call *call,
                      const rms_explanation *e) {
    json_t *list = json_array();
    const rms_args *stated = &call->args;
    const bool has_model = typed->model && e->dtypes[RMS_WEIGHT];
    if (has_model) add(&list, "model", typed->model), add(&list, "layer", typed->layer);
    for (rms_role r = RMS_X + 1; r < RMS_ROLES; r++)
        if (role_flag(r) && typed->files[r] && e->dtypes[r])
            add(&list, role_flag(r), typed->files[r]);
    for (int i = 0; i < typed->raw_count; i++) add(&list, "raw-dtype", typed->raw_dtypes[i]);
    if (typed->raw_shape_text) add(&list, "raw-shape", typed->raw_shape_text);

    const rms_args defaults = rms_args_defaults();
    for (int o = 0; o < RMS_OPTIONS; o++) {
        const double usual = has_model       ? stated->options[o]
                             : o == RMS_AXIS ? -1
                                             : defaults.options[o];
        const rms_role needs = rms_options[o].needs;
        if ((typed->typed[o] || e->options[o] != usual ||
             (o == RMS_EARLY_ROUNDING && typed->rounding)) &&
            (!needs || e->dtypes[needs]))
            add_option(&list, o, e->options[o]);
    }

    const bool converts = typed->input_dtype || e->dtypes[RMS_X] != stated->dtypes[RMS_X];
    if (converts) add(&list, "input-dtype", rms_dtype_name(e->dtypes[RMS_X]));
    if (e->dtypes[RMS_WEIGHT] &&
        (typed->weight_dtype || e->dtypes[RMS_WEIGHT] != stated->dtypes[RMS_WEIGHT]))
        add(&list, "weight-dtype", rms_dtype_name(e->dtypes[RMS_WEIGHT]));
    const bool backward = typed->files[RMS_DY];
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_role_info *role = &rms_roles[r];
        const rms_dtype dtype = e->dtypes[r == RMS_Y && backward ? RMS_DX : r];
        const rms_dtype usual = r == RMS_Y ? e->dtypes[RMS_X] : stated->dtypes[r];
        if (role->is_output && role_flag(r) && dtype &&
            (backward || role->field.in_args[RMS_FORWARD]) &&
            (dtype != usual || typed->values.dtypes[r] || (r == RMS_Y ? has_model : converts)))
            add(&list, role_flag(r), rms_dtype_name(dtype));
    }
    return list;
}

void cli_print_word(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.,/:=@%";
    const bool is_printable = strcmp(word, cli_safe(word).text) == 0;
    if (*word && !word[strspn(word, plain)]) {
        printf(" %s", word);
        return;
    }
    printf(is_printable ? " '" : " $'");
    for (const char *c = word; *c; c++) {
        if (!is_printable && !strchr(plain, *c)) {
            printf("\\x%02x", (unsigned char)*c);
        } else {
            printf(*c == '\'' ? "'\\''" : "%c", *c);
        }
    }
    putchar('\'');
}
