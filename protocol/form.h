/* protocol/form.h: the parts of a multipart/form-data body (RFC 7578), read where they lie. */
#pragma once
#include "protocol/byte_strings.h"

enum { MAX_BOUNDARY_BYTES = 200 }; /* the standard allows 70 */

struct form {
    struct byte_string rest; /* from just after a boundary */
    char delimiter[sizeof "\r\n--" + MAX_BOUNDARY_BYTES];
};

struct form_part {
    struct byte_string name, content; /* the content's data is NULL after the last part */
    bool is_file;
};

/* Whether the Content-Type, which may be NULL, announces a form. */
bool form_is_announced(const char *content_type);
bool form_open(struct form *form, const char *content_type, struct byte_string body,
               struct error *err);
bool form_next(struct form *form, struct form_part *part, struct error *err);
