#include "cli/options/suggestion.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/edit_distance.h"

enum { MOST_SUGGESTIONS = 4 };
/* A shorter word resembles too many names by chance, as "gelu" does "silu" with two typos. */
enum { SHORTEST_WORD = 3, SHORTEST_WITH_TWO_TYPOS = 5 };

/* From the best to the worst. */
typedef enum likeness {
    SAME_MEANING,
    ONE_TYPO,
    ABBREVIATION,
    TWO_TYPOS,
    ONE_CONTAINS_THE_OTHER,
    UNLIKE
} likeness;

/* What other tools call things that we have. These are only suggested, and never accepted. */
static const struct synonym {
    const char *theirs, *ours;
} synonyms[] = {
    /* clang-format off */
    /* commands */
    {"compare", "check"}, {"compare", "diff"}, {"devices", "backends"}, {"list", "backends"},
    {"list", "layers"}, {"normalize", "forward"}, {"run", "forward"}, {"test", "conform"},
    /* flags */
    {"atol", "absolute"}, {"beta", "bias"}, {"device", "backend"}, {"dim", "axis"},
    {"dtype", "input-dtype"}, {"dtype", "output-dtype"}, {"dy", "grad"}, {"gamma", "weight"},
    {"rtol", "tolerance"}, {"scale", "factor"}, {"scale", "weight"}, {"ulp", "tolerance"},
    {"v", "details"}, {"verbose", "details"}, {"w", "weight"},
    /* values */
    {"double", "f64"}, {"float", "f32"}, {"half", "f16"}, {"swish", "silu"},
    /* clang-format on */
};

static bool means_the_same(const char *typed, const char *name) {
    for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++) {
        if (strcmp(typed, synonyms[i].theirs) == 0 && strcmp(name, synonyms[i].ours) == 0)
            return true;
    }
    return strcmp(typed, name) == 0;
}

static bool contains(const char *whole, const char *part) {
    return strlen(part) >= SHORTEST_WORD && strstr(whole, part);
}

static bool has_swapped_neighbours(const char *typed, const char *name) {
    while (*typed && *typed == *name) typed++, name++;
    return typed[0] && name[0] && typed[0] == name[1] && typed[1] == name[0] &&
           strcmp(typed + 2, name + 2) == 0;
}

static likeness compare_names(const char *typed, const char *name) {
    if (means_the_same(typed, name)) return SAME_MEANING;
    if (has_swapped_neighbours(typed, name)) return ONE_TYPO;
    const size_t length = strlen(typed), typos = edit_distance(typed, name);
    if (typos == 1 && length >= SHORTEST_WORD) return ONE_TYPO;
    if (length > 0 && strncmp(typed, name, length) == 0) return ABBREVIATION;
    if (typos == 2 && length >= SHORTEST_WITH_TWO_TYPOS) return TWO_TYPOS;
    return contains(typed, name) || contains(name, typed) ? ONE_CONTAINS_THE_OTHER : UNLIKE;
}

static void append(phrase *sentence, const char *text) {
    const size_t used = strlen(sentence->text);
    (void)snprintf(sentence->text + used, sizeof sentence->text - used, "%.*s",
                   (int)(sizeof sentence->text - used - 1), text);
}

phrase list_alternatives(const char *prefix, const char *const *names) {
    phrase list = {""};
    for (int i = 0; names[i]; i++) {
        if (i > 0) append(&list, names[i + 1] ? ", " : " or ");
        append(&list, prefix);
        append(&list, names[i]);
    }
    return list;
}

phrase did_you_mean(const char *typed, const char *prefix, const char *const *names) {
    /* Our names are in lower case, with hyphens. */
    char word[MAX_COMPARED + 1] = "";
    for (size_t i = 0; i < MAX_COMPARED && typed[i]; i++)
        word[i] = (char)(typed[i] == '_' ? '-' : tolower((unsigned char)typed[i]));

    likeness best = UNLIKE;
    for (int i = 0; names[i]; i++) {
        const likeness each = compare_names(word, names[i]);
        if (each < best) best = each;
    }
    phrase question = {""};
    if (best == UNLIKE) return question;

    const char *closest[MOST_SUGGESTIONS + 1] = {0};
    for (int i = 0, count = 0; names[i] && count < MOST_SUGGESTIONS; i++) {
        if (compare_names(word, names[i]) == best) closest[count++] = names[i];
    }
    append(&question, "; did you mean ");
    append(&question, list_alternatives(prefix, closest).text);
    append(&question, "?");
    return question;
}
