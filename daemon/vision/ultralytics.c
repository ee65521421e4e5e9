#include "daemon/vision/ultralytics.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/blob.h"
#include "base/wire_field.h"

enum { MAX_VARINT_BYTES = 10, MAX_KEY_BYTES = 32 };
enum { MODEL_METADATA = 14, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { MAX_FIELDS = 256 }; /* an export has some twenty */

/* A part of the file, which is read only where it is needed. */
struct stretch {
    int fd;
    uint64_t at, end;
};

static bool read_varint(struct stretch *stretch, uint64_t *number)
{
    uint8_t bytes[MAX_VARINT_BYTES];
    struct span rest = {bytes, (size_t)MIN(sizeof bytes, stretch->end - stretch->at)};
    struct error ignored;
    if (!blob_read_at(stretch->fd, stretch->at, bytes, rest.size, &ignored) ||
        !wire_varint_take(&rest, number, "the file", &ignored))
        return false;
    stretch->at += (size_t)(rest.at - bytes);
    return true;
}

/* The number of the next field, or 0 at the end or at anything odd. A varint has no content. */
static uint64_t next_field(struct stretch *message, struct stretch *content)
{
    uint64_t tag, number;
    if (!read_varint(message, &tag) || !read_varint(message, &number))
        return 0;
    uint64_t size_bytes = (tag & 7) == WIRE_DELIMITED ? number : 0;
    if (((tag & 7) != WIRE_DELIMITED && (tag & 7) != WIRE_VARINT) ||
        size_bytes > message->end - message->at)
        return 0;
    *content = (struct stretch){message->fd, message->at, message->at + size_bytes};
    message->at += size_bytes;
    return tag >> 3;
}

static char **place_of(struct ultralytics_notes *notes, const char *key)
{
    const struct {
        const char *key;
        char **place;
    } places[] = {{"author", &notes->author},
                  {"description", &notes->description},
                  {"task", &notes->task},
                  {"imgsz", &notes->imgsz},
                  {"names", &notes->names}};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (strcmp(places[i].key, key) == 0)
            return places[i].place;
    return NULL;
}

static bool read_entry(struct stretch entry, struct ultralytics_notes *notes, struct region *memory,
                       struct error *err)
{
    struct stretch key, value;
    char name[MAX_KEY_BYTES] = "";
    if (next_field(&entry, &key) != ENTRY_KEY || next_field(&entry, &value) != ENTRY_VALUE ||
        key.end - key.at >= sizeof name || value.end - value.at > LABELS_MAX_BYTES)
        return true;
    if (!blob_read_at(key.fd, key.at, name, (size_t)(key.end - key.at), err))
        return false;
    char **place = place_of(notes, name);
    if (!place || *place)
        return true;
    size_t size_bytes = (size_t)(value.end - value.at);
    *place = region_new(memory, size_bytes + 1, 1);
    return *place ? blob_read_at(value.fd, value.at, *place, size_bytes, err)
                  : error_no_memory(err);
}

bool ultralytics_read(const char *path, struct ultralytics_notes *notes, struct region *memory,
                      struct error *err)
{
    struct stretch file = {0}, content;
    file.fd = blob_open(path, &file.end, err);
    if (file.fd < 0)
        return false;
    bool ok = true;
    uint64_t field;
    for (int i = 0; ok && i < MAX_FIELDS && (field = next_field(&file, &content)); i++)
        ok = field != MODEL_METADATA || read_entry(content, notes, memory, err);
    close(file.fd);
    if (!notes->author || strcmp(notes->author, "Ultralytics") != 0)
        *notes = (struct ultralytics_notes){0};
    return ok;
}

/* Copies a string as Python prints it, and moves past it. Other escapes than those of quotes and
 * backslashes stand for control characters, and stay as they are. */
static bool copy_string(const char **text, char **out)
{
    const char *in = *text;
    char quote = *in++;
    if (quote != '\'' && quote != '"')
        return false;
    for (; *in && *in != quote; in++) {
        in += *in == '\\' && (in[1] == quote || in[1] == '\\');
        *(*out)++ = *in;
    }
    *text = in + (*in == quote);
    return *in == quote;
}

/* "{0: 'person', 1: 'bicycle'}" becomes a line for each. */
static bool list_names(const char *text, char *lines)
{
    if (*text++ != '{')
        return false;
    for (size_t index = 0; *text != '}'; index++) {
        char *end;
        if (strtoul(text, &end, 10) != index || end == text || *end != ':')
            return false;
        text = end + 1 + strspn(end + 1, " ");
        if (!copy_string(&text, &lines))
            return false;
        *lines++ = '\n';
        text += strspn(text, ", ");
    }
    return true;
}

bool ultralytics_read_labels(const struct ultralytics_notes *notes, struct labels *labels,
                             struct region *memory, struct error *err)
{
    if (!notes->names)
        return true;
    char *lines = region_new(memory, strlen(notes->names) + 1, 1);
    if (!lines)
        return error_no_memory(err);
    if (strchr(notes->names, '\n') || !list_names(notes->names, lines))
        return error_set(err, ERROR_INVALID,
                         "the \"names\" in its metadata are not numbered labels");
    return labels_split(labels, lines, memory, err);
}

void ultralytics_wish(const struct ultralytics_notes *notes, struct wishes *wishes)
{
    /* RT-DETR comes from the same exporter, but takes its images otherwise. */
    if (!notes->task || (notes->description && strcasestr(notes->description, "detr")))
        return;
    wishes_take_preset(wishes, "yolo");
    if (strcmp(notes->task, "classify") == 0)
        wishes->recipe.fit = IMAGE_CROP;
    if (!notes->imgsz || notes->imgsz[0] != '[')
        return;
    char *end;
    unsigned long height = strtoul(notes->imgsz + 1, &end, 10);
    unsigned long width = *end == ',' ? strtoul(end + 1, NULL, 10) : height;
    wishes->usual_side = (uint32_t)MIN(MAX(width, height), UINT32_MAX);
}
