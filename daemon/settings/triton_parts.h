/* daemon/settings/triton_parts.h: what the parts of triton_config share. */
#pragma once
#include "daemon/settings/triton_config.h"
#include "daemon/util/port_map.h"

/* The translation of a checked tree. All that the settings get is copied into their memory. */
struct translation {
    const struct triton_config *config;
    const struct proto_field *root;
    struct model *model; /* or NULL */
    struct model_settings *settings;
    struct error *err;
};

/* triton_config.c */

void *translation_allocate(const struct translation *t, size_t count, size_t size);
const char *translation_copy(const struct translation *t, const char *text);
/* The path of the file that a label_filename or an input_data_file names. */
const char *triton_side_path(const struct triton_config *config, const struct proto_field *field,
                             struct region *memory, struct error *err);
/* For a fault of such a file, which must not pass for an unknown model. Yields false. */
bool triton_blame_file(const struct proto_field *field, struct error *err);

/* triton_support.c */

/* It needs only the syntax, as another backend's file may hold fields that are new to us. */
bool triton_check_backend(const struct proto_field *root, struct error *err);
/* Refuses what would change the answers if it were ignored. */
bool triton_check_support(const struct proto_field *root, struct error *err);
/* Appends the names of the settings that are ignored, with commas between them. */
void triton_list_ignored(const struct proto_field *root, struct buffer *out);

/* triton_ports.c */

bool triton_translate_ports(const struct translation *t);
/* The sizes that a message lists under `name`, after `batch` unless that is 0. */
bool triton_read_shape(const struct proto_field *message, const char *name, int64_t batch,
                       struct shape *shape, struct error *err);
/* For a field that names none of those ports. Yields false. */
bool triton_refuse_name(const struct proto_field *field, const char *name,
                        const struct port_map *ports, const char *role, struct error *err);

/* triton_warm_up.c */

/* Needs the model, and the settings' ports. */
bool triton_translate_warm_ups(const struct translation *t);
