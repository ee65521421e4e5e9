#include "daemon/vision/labels.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "daemon/util/text_file.h"

static bool is_utf8(const char *text)
{
    size_t length = 1;
    for (; *text && length; text += length)
        length = utf8_character_bytes((const uint8_t *)text, SIZE_MAX);
    return length > 0;
}

static char *trim(char *line)
{
    line += strspn(line, " \t");
    for (size_t end = strlen(line); end && strchr(" \t", line[end - 1]);)
        line[--end] = '\0';
    return line;
}

bool labels_split(struct labels *labels, char *text, struct region *memory, struct error *err)
{
    size_t n_lines = 1, count = 0;
    for (const char *at = text; *at; at++)
        n_lines += *at == '\n';
    const char **names = region_new(memory, n_lines, sizeof *names);
    if (!names)
        return error_no_memory(err);
    /* An empty line stands for a class, unless only such lines follow. */
    for (size_t i = 0; i < n_lines; i++) {
        names[i] = trim(strsep(&text, "\n"));
        if (!is_utf8(names[i]))
            return error_set(err, ERROR_INVALID, "line %zu is not UTF-8; save the file as UTF-8",
                             i + 1);
        if (names[i][0])
            count = i + 1;
    }
    *labels = (struct labels){names, count};
    return true;
}

bool labels_read(struct labels *labels, const char *path, struct region *memory, struct error *err)
{
    char *text = text_file_read_up_to(path, LABELS_MAX_BYTES, memory, err);
    if (!text)
        return false;
    if (labels_split(labels, text, memory, err))
        return true;
    error_prefix(err, "%s", path);
    return false;
}

const char **labels_new_names(size_t count, struct region *memory)
{
    const char **names = region_new(memory, count + 1, sizeof *names);
    for (size_t i = 0; names && i < count; i++)
        names[i] = "";
    return names;
}

/* The rest of a line such as "12  stop sign" or "12:stop sign", or else NULL. */
static const char *after_number(const char *line, size_t *number)
{
    size_t digits = strspn(line, "0123456789"), gap = strspn(line + digits, " \t:");
    *number = strtoul(line, NULL, 10);
    return digits && gap && *number < LABELS_MAX_COUNT ? line + digits + gap : NULL;
}

bool labels_follow_numbers(struct labels *labels, size_t n_classes, struct region *memory,
                           struct error *err)
{
    size_t count = 0, number;
    for (size_t i = 0; i < labels->count; i++) {
        if (!after_number(labels->names[i], &number) || (i ? number < count : number != 0))
            return true;
        count = number + 1;
    }
    if (count == labels->count || (n_classes && count > n_classes) || n_classes > LABELS_MAX_COUNT)
        return true;
    count = MAX(count, n_classes);
    const char **names = labels_new_names(count, memory);
    if (!names)
        return error_no_memory(err);
    for (size_t i = 0; i < labels->count; i++) {
        const char *name = after_number(labels->names[i], &number);
        names[number] = name;
    }
    *labels = (struct labels){names, count};
    return true;
}
