#include "daemon/util/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"

enum { MAX_LETTERS = 63 };

static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

/* Levenshtein's distance. */
static size_t count_edits(const char *a, const char *b)
{
    size_t row[MAX_LETTERS + 1], length = strnlen(b, MAX_LETTERS);
    for (size_t j = 0; j <= MAX_LETTERS; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < MAX_LETTERS; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (fold(a[i]) != fold(b[j - 1]));
            size_t skipped = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(replaced, skipped);
        }
    }
    return row[length];
}

void spelling_offer(struct spelling *spelling, const char *word)
{
    size_t distance = count_edits(spelling->typed, word), length = strlen(spelling->typed);
    bool is_near = distance <= 1 + length / 3 || (length > 3 && strstr(word, spelling->typed));
    if (is_near && (!spelling->nearest || distance < spelling->distance)) {
        spelling->nearest = word;
        spelling->distance = distance;
    }
}

void known_words_add(struct known_words *words, const char *word)
{
    size_t length = strlen(words->list);
    snprintf(words->list + length, sizeof words->list - length, "%s%s", length ? ", " : "", word);
    spelling_offer(&words->spelling, word);
}

void known_words_explain(const struct known_words *words, const char *kind, struct error *err)
{
    if (words->spelling.nearest)
        error_record(err, ERROR_INVALID, "unknown %s; did you mean \"%s\"?", kind,
                     words->spelling.nearest);
    else
        error_record(err, ERROR_INVALID, "unknown %s; the %ss are %s", kind, kind, words->list);
}
