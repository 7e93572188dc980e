/* Finding a tensor's row in the table. */
#include <string.h>

#include "io/models/table/table.h"

/* A part may have parts, but a config cannot make the search go on and on. */
enum { MAX_NESTING = 2 };

static void search(const json_t *config, const char *name, const char *end, int depth,
                   table_entry *entry);

static void search_part(const json_t *config, const table_row *row, const char *name,
                        const char *end, int depth, table_entry *entry) {
    const json_t *section = value_at(config, row->section);
    if (strcmp(string_or(section, "model_type", row->usual_type), row->usual_type) == 0) return;
    for (const char *rest = name; !entry->row && rest < end; rest++) {
        if ((rest == name || rest[-1] == '.') &&
            pattern_matches(row->names, name, rest, &(identity){0}))
            search(section, rest, end, depth + 1, entry);
    }
    if (entry->row) note_place(&entry->identity, (size_t)(row - rows_of("")));
}

static void search(const json_t *config, const char *name, const char *end, int depth,
                   table_entry *entry) {
    const char *type = config_model_type(config);
    const table_row *row = rows_of(type);
    if (strcmp(row->type, type) != 0) entry->new_type = type;
    for (; !entry->row && strcmp(row->type, type) == 0; row++) {
        identity found = {0};
        if (row->section) {
            if (depth < MAX_NESTING) search_part(config, row, name, end, depth, entry);
        } else if (pattern_matches(row->names, name, end, &found)) {
            const bool is_special = row->gating || row->groups || row->problem;
            const char *unmet = unmet_condition(config, row->when);
            entry->is_special = is_special || (unmet && entry->is_special);
            entry->unmet = unmet;
            if (unmet) continue;
            entry->row = row;
            entry->config = config;
            note_place(&found, (size_t)(row - rows_of("")));
            entry->identity = found;
        }
    }
}

table_entry look_up(const json_t *config, const char *name) {
    table_entry entry = {0};
    search(config, name, ends_with(name, WEIGHT_SUFFIX) ? strrchr(name, '.') : strchr(name, 0), 0,
           &entry);
    return entry;
}
