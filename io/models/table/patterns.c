/* The matcher backtracks. At a number or a group it makes a choice, and then matches all the rest
 * of the pattern by recursion. It records the choice on the way back, once the match is certain. */
#include "io/models/table/patterns.h"

#include <stdio.h>
#include <string.h>

static void identity_add_digits(norm_identity *identity, const char *digits, size_t count) {
    const size_t used = strlen(identity->text);
    (void)snprintf(identity->text + used, sizeof identity->text - used, "%.*s.", (int)count,
                   digits);
}

void identity_add_number(norm_identity *identity, size_t number) {
    char digits[sizeof "18446744073709551615"];
    (void)snprintf(digits, sizeof digits, "%zu", number);
    identity_add_digits(identity, digits, strlen(digits));
}

static bool is_opening(char letter) { return letter == '{' || letter == '('; }
static bool is_closing(char letter) { return letter == '}' || letter == ')'; }
static bool is_separator(char letter) { return letter == ',' || letter == '|'; }

/* Goes from the bracket or separator before an alternative to the one after it. */
static const char *skip_alternative(const char *before) {
    int depth = 0;
    for (const char *at = before + 1;; at++) {
        if (depth == 0 && (is_separator(*at) || is_closing(*at))) return at;
        if (is_opening(*at)) depth++;
        if (is_closing(*at)) depth--;
    }
}

/* `pattern` points at a #. */
static bool matches_from_number(const char *pattern, const char *name, const char *end,
                                norm_identity *identity) {
    const size_t digits = name < end ? strspn(name, "0123456789") : 0;
    if (digits == 0 || !pattern_matches(pattern + 1, name + digits, end, identity)) return false;
    identity_add_digits(identity, name, digits);
    return true;
}

/* `pattern` points at an opening bracket. */
static bool matches_from_group(const char *pattern, const char *name, const char *end,
                               norm_identity *identity) {
    for (const char *before = pattern; !is_closing(*before); before = skip_alternative(before)) {
        if (!pattern_matches(before + 1, name, end, identity)) continue;
        /* The distance to the pattern's end tells this alternative from any other in it. */
        if (*pattern == '{') identity_add_number(identity, strlen(before));
        return true;
    }
    return false;
}

bool pattern_matches(const char *pattern, const char *name, const char *end,
                     norm_identity *identity) {
    for (; *pattern; pattern++) {
        if (*pattern == '#') return matches_from_number(pattern, name, end, identity);
        if (is_opening(*pattern)) return matches_from_group(pattern, name, end, identity);

        /* At the end of the chosen alternative, skip the others and go on after the group. */
        while (is_separator(*pattern)) pattern = skip_alternative(pattern);
        if (is_closing(*pattern)) continue;

        if (name == end || *name != *pattern) return false;
        name++;
    }
    return name == end;
}
