#include "cli/help/completion.h"

#include <inttypes.h>
#include <limits.h>
#include <rmsnorm/device.h>
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <stdio.h>
#include <string.h>

#include "cli/input/input_file.h"
#include "cli/options/values.h"
#include "cli/report/text.h"

/* What the words before the last one mean for it. */
typedef struct context {
    const command_info *program, *command;
    flag_list flags;
    const flag_info *open_flag; /* the flag that is waiting for its value, if any */
    int argument_count;
    bool flags_have_ended; /* by "--" */
    const char *model;
} context;

/* --- Offers --- */

/* Names may come from a file or a plugin. One that a shell could act on is not offered. */
static bool offer(const char *typed, const char *name) {
    const size_t length = strlen(typed);
    if (strncmp(name, typed, length) != 0 || !is_shell_literal(name + length)) return false;
    printf("+%s\n", name + length);
    return true;
}

static bool offer_each(const char *typed, const char *const *names) {
    bool has_offered = false;
    for (; *names; names++) has_offered |= offer(typed, *names);
    return has_offered;
}

static void offer_files(void) { puts("files"); }

typedef struct backend_search {
    const char *typed;
    bool has_offered;
} backend_search;

static void offer_backend(const rms_backend_report *backend, void *user) {
    backend_search *search = user;
    if (!backend->name || backend->problem) return;
    search->has_offered |= offer(search->typed, backend->name);
    for (int32_t i = 0; strchr(search->typed, ':') && i < backend->device_count; i++) {
        char device[256];
        (void)snprintf(device, sizeof device, "%s:%" PRId32, backend->name, i);
        search->has_offered |= offer(search->typed, device);
    }
}

/* Whatever starts no backend's name may be the path of a plugin. */
static void offer_backends(const char *typed) {
    backend_search search = {typed, offer(typed, "auto")};
    if (!strchr(typed, '/')) (void)rms_backend_list(offer_backend, &search);
    if (!search.has_offered) offer_files();
}

static void offer_tensors(const char *typed) {
    char path[PATH_MAX];
    const char *name = split_tensor_argument(typed, path);
    rms_file *file = NULL;
    if (!name) {
        offer_files();
    } else if (rms_file_open(path, &file) == RMS_OK) {
        for (size_t i = 0; i < rms_file_count(file); i++) offer(name, rms_file_at(file, i)->name);
        rms_file_release(file);
    }
}

static void offer_layers(const char *typed, const char *path) {
    rms_model *model = NULL;
    if (!path || rms_model_open(path, &model) != RMS_OK) return;
    for (size_t i = 0; rms_model_layer(model, i); i++)
        offer(typed, rms_model_layer(model, i)->name);
    rms_model_release(model);
}

static const char *after_last(char separator, const char *text) {
    const char *last = strrchr(text, separator);
    return last ? last + 1 : text;
}

/* `flag` is NULL if the value is an argument. */
static void offer_value(const context *line, value_kind kind, const flag_info *flag,
                        const char *typed) {
    switch (kind) {
    case NO_VALUE:
    case VALUE_NUMBERS: break;
    case VALUE_CHOICE:
        if (flag) offer_each(typed, flag->choices);
        break;
    case VALUE_DTYPE: offer_each(typed, dtype_names); break;
    case VALUE_DTYPE_LIST: offer_each(after_last(',', typed), dtype_names); break;
    case VALUE_FILE_DTYPE:
        if (!offer_each(after_last('=', typed), dtype_names) && !strchr(typed, '=')) offer_files();
        break;
    case VALUE_PATH: offer_files(); break;
    case VALUE_TENSOR: offer_tensors(typed); break;
    case VALUE_LAYER: offer_layers(typed, line->model); break;
    case VALUE_BACKEND: offer_backends(typed); break;
    case VALUE_COMMAND:
        for (const command_info *const *each = line->program->subcommands; *each; each++)
            offer(typed, (*each)->name);
        break;
    }
}

static void offer_flags(const context *line, const char *typed) {
    for (int i = 0; i < line->flags.count; i++) {
        char word[80];
        (void)snprintf(word, sizeof word, "--%s", line->flags.flags[i].name);
        offer(typed, word);
    }
}

/* --- Reading the line --- */

static bool is_flag(const context *line, const char *word) {
    return word[0] == '-' && !line->flags_have_ended;
}

/* Returns the flag that the word names, or NULL. `value` is set to the value that is attached to
 * it, as in --eps=1 and -oy.npy, or else to NULL. */
static const flag_info *read_flag(const context *line, const char *word, const char **value) {
    if (word[1] != '-') {
        *value = word[1] && word[2] ? word + 2 : NULL;
        return flag_with_letter(&line->flags, word[1]);
    }
    const char *equals = strchr(word, '=');
    *value = equals ? equals + 1 : NULL;
    return flag_abbreviated(&line->flags, word + 2, strcspn(word + 2, "="));
}

static void read_value(context *line, const flag_info *flag, const char *value) {
    if (strcmp(flag->name, "model") == 0) line->model = value;
    line->open_flag = NULL;
}

static void read_word(context *line, const char *word) {
    if (line->open_flag) {
        read_value(line, line->open_flag, word);
    } else if (!is_flag(line, word)) {
        line->argument_count++;
    } else if (strcmp(word, "--") == 0) {
        line->flags_have_ended = true;
    } else {
        const char *value;
        const flag_info *flag = read_flag(line, word, &value);
        if (flag && flag->value) line->open_flag = flag;
        if (flag && value) read_value(line, flag, value);
    }
}

/* What the next argument is, or NO_VALUE if the command takes no more. */
static value_kind next_argument(const context *line) {
    if (line->command == line->program) return VALUE_COMMAND;
    if (line->argument_count >= MAX_ARGUMENTS) return NO_VALUE;
    return line->command->arguments[line->argument_count].value;
}

static void complete_flag(const context *line, const char *typed) {
    const char *value;
    const flag_info *flag = read_flag(line, typed, &value);
    if (flag && value && typed[1] == '-') {
        offer_value(line, flag->value, flag, value);
    } else {
        offer_flags(line, typed);
    }
}

static void complete_word(const context *line, const char *typed) {
    if (line->open_flag) {
        offer_value(line, line->open_flag->value, line->open_flag, typed);
    } else if (is_flag(line, typed)) {
        complete_flag(line, typed);
    } else if (next_argument(line) != NO_VALUE) {
        offer_value(line, next_argument(line), NULL, typed);
    } else if (!line->flags_have_ended) {
        offer_flags(line, typed);
    }
}

void print_completions(const command_info *program, int count, char *const *words) {
    if (count == 0) return;
    const int last = count - 1, command_index = find_subcommand(program, last, words);
    context line = {.program = program, .command = program};
    if (command_index >= 0) line.command = subcommand_named(program, words[command_index]);
    line.flags = list_flags(line.command);
    for (int i = 0; i < last; i++) {
        if (i != command_index) read_word(&line, words[i]);
    }
    complete_word(&line, words[last]);
}
