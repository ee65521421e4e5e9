#include "protocol/form.h"

#include <stdio.h>
#include <string.h>

enum { MAX_HEADER_BYTES = 8 << 10 };

bool form_is_announced(const char *content_type)
{
    static const char type[] = "multipart/form-data";
    return content_type && strncasecmp(content_type, type, strlen(type)) == 0;
}

static bool starts_with(struct byte_string text, const char *start)
{
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

/* Moves past the next `mark`, and gives what came before it. The data is NULL if there is none. */
static struct byte_string cut(struct byte_string *text, const char *mark)
{
    const char *found = text->size ? memmem(text->data, text->size, mark, strlen(mark)) : NULL;
    if (!found)
        return (struct byte_string){0};
    struct byte_string before = {text->data, (size_t)(found - text->data)};
    *text = (struct byte_string){found + strlen(mark), text->size - before.size - strlen(mark)};
    return before;
}

/* The value of `; name=value` or `; name="value"` in a header. The data is NULL if it is absent. */
static struct byte_string find_parameter(const char *header, const char *name)
{
    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        at += 1 + strspn(at + 1, " \t");
        bool is_wanted = strncasecmp(at, name, strlen(name)) == 0 && at[strlen(name)] == '=';
        at += strcspn(at, "=;");
        at += *at == '=';
        bool is_quoted = *at == '"';
        at += is_quoted;
        struct byte_string value = {at, strcspn(at, is_quoted ? "\"" : "; \t")};
        if (is_wanted)
            return value;
        at += value.size;
    }
    return (struct byte_string){0};
}

bool form_open(struct form *form, const char *content_type, struct byte_string body,
               struct error *err)
{
    struct byte_string boundary = find_parameter(content_type, "boundary");
    /* A Content-Type that was set by hand has lost it, but the body still begins with it. */
    struct byte_string start = {body.data, MIN(body.size, sizeof form->delimiter)};
    if (!boundary.size && starts_with(start, "--") && cut(&start, "--").data)
        boundary = cut(&start, "\r\n");
    if (!boundary.size || boundary.size > MAX_BOUNDARY_BYTES ||
        memchr(boundary.data, 0, boundary.size))
        return error_set(err, ERROR_INVALID, "the form's Content-Type has no usable boundary");
    snprintf(form->delimiter, sizeof form->delimiter, "\r\n--%.*s", (int)boundary.size,
             boundary.data);
    form->rest = body;
    return cut(&form->rest, form->delimiter + strlen("\r\n")).data ||
           error_set(err, ERROR_INVALID, "the form lacks the boundary that its Content-Type names");
}

static void read_header(struct byte_string line, struct form_part *part)
{
    static const char disposition[] = "Content-Disposition:";
    char text[MAX_HEADER_BYTES];
    snprintf(text, sizeof text, "%.*s", (int)MIN(line.size, sizeof text - 1), line.data);
    if (strncasecmp(text, disposition, strlen(disposition)) != 0)
        return;
    struct byte_string name = find_parameter(text, "name");
    if (name.data)
        part->name = (struct byte_string){line.data + (name.data - text), name.size};
    part->is_file = find_parameter(text, "filename").data || find_parameter(text, "filename*").data;
}

bool form_next(struct form *form, struct form_part *part, struct error *err)
{
    *part = (struct form_part){.name = {"", 0}};
    if (starts_with(form->rest, "--"))
        return true;
    struct byte_string line = cut(&form->rest, "\r\n"); /* what pads the boundary */
    while (line.data && (line = cut(&form->rest, "\r\n")).size)
        read_header(line, part);
    if (line.data)
        part->content = cut(&form->rest, form->delimiter);
    return part->content.data ||
           error_set(err, ERROR_INVALID, "the form is cut short: its last boundary is missing");
}
