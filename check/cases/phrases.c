#include "check/cases/phrases.h"

#include <rmsnorm/check.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char separator[] = ", ";

void add_phrase(char *text, size_t size, const char *format, ...) {
    char phrase[RMS_CASE_TEXT];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(phrase, sizeof phrase, format, arguments);
    va_end(arguments);
    const size_t used = strlen(text);
    if (*phrase) (void)snprintf(text + used, size - used, "%s%s", used ? separator : "", phrase);
}

static size_t phrase_length(const char *phrase) { return strcspn(phrase, ","); }

static const char *next_phrase(const char *phrase) {
    const char *end = phrase + phrase_length(phrase);
    return end + strspn(end, separator);
}

static bool has_phrase(const char *text, const char *wanted) {
    const size_t length = phrase_length(wanted);
    for (const char *phrase = text; *phrase; phrase = next_phrase(phrase)) {
        if (phrase_length(phrase) == length && strncmp(phrase, wanted, length) == 0) return true;
    }
    return false;
}

void keep_common_phrases(char *text, const char *other) {
    /* Each phrase that stays moves forward together with the separator that follows it. */
    char *kept_end = text, *last_phrase_end = text;
    for (const char *phrase = text, *next; *phrase; phrase = next) {
        next = next_phrase(phrase);
        if (!has_phrase(other, phrase)) continue;
        last_phrase_end = kept_end + phrase_length(phrase);
        memmove(kept_end, phrase, (size_t)(next - phrase));
        kept_end += next - phrase;
    }
    *last_phrase_end = '\0';
}
