/* Finding a tensor's row in the table. */
#include "table.h"

#include <string.h>

#define GATE(need, order, activation)                                                              \
    .gating = RMS_GATE_##need, .gate_order = RMS_GATE_##order, .gate_activation = RMS_##activation

/* Sorted by type. */
static const table_row rows[] = {
#include "table.inc"
    {.type = ""},
};

/* A part may have parts, but a config cannot make the search go on and on. */
enum { MAX_NESTING = 2 };

const table_row *rows_of(const char *type) {
    size_t low = 0, high = sizeof rows / sizeof *rows - 1;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (strcmp(rows[middle].type, type) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return &rows[low];
}

static void identify(table_entry *entry, const table_row *row, const char *choice) {
    const size_t used = strlen(entry->identity);
    (void)snprintf(entry->identity + used, sizeof entry->identity - used, "%td:%td", row - rows,
                   choice ? choice - row->names : -1);
}

/* Adds the layer's numbers: the .3 of layers.3.norm. */
static void add_numbers(table_entry *entry, const char *name, const char *end) {
    char *next = strchr(entry->identity, 0);
    for (size_t length; name < end; name += length + 1) {
        length = strcspn(name, ".");
        if (strspn(name, "0123456789") != length || name + length == end) continue;
        *next++ = '.';
        next = mempcpy(next, name, length);
    }
    *next = 0;
}

static void search(const json_t *config, const char *name, const char *end, int depth,
                   table_entry *entry);

static void search_part(const json_t *config, const table_row *row, const char *name,
                        const char *end, int depth, table_entry *entry) {
    const json_t *section = value_at(config, row->section);
    if (strcmp(string_or(section, "model_type", row->usual_type), row->usual_type) == 0) return;
    for (const char *rest = name; !entry->row && rest < end; rest = strchr(rest, '.') + 1) {
        const char *choice = NULL;
        if (pattern_matches(row->names, name, rest, &choice))
            search(section, rest, end, depth + 1, entry);
    }
    if (entry->row) identify(entry, row, NULL);
}

static void search(const json_t *config, const char *name, const char *end, int depth,
                   table_entry *entry) {
    const char *type = config_model_type(config);
    const table_row *row = rows_of(type);
    if (strcmp(row->type, type) != 0) entry->new_type = type;
    for (; !entry->row && strcmp(row->type, type) == 0; row++) {
        const char *choice = NULL;
        if (row->section) {
            if (depth < MAX_NESTING) search_part(config, row, name, end, depth, entry);
        } else if (pattern_matches(row->names, name, end, &choice)) {
            const bool is_special = row->gating || row->groups || row->problem;
            const char *unmet = unmet_condition(config, row->when);
            entry->is_special = is_special || (unmet && entry->is_special);
            entry->unmet = unmet;
            if (unmet) continue;
            entry->row = row;
            entry->config = config;
            identify(entry, row, choice);
        }
    }
}

table_entry look_up(const json_t *config, const char *name) {
    table_entry entry = {0};
    const char *end = strrchr(name, '.');
    search(config, name, end, 0, &entry);
    if (entry.row) add_numbers(&entry, name, end);
    return entry;
}
