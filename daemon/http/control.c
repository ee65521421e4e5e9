#include "daemon/http/control.h"

#include <inttypes.h>

#include "base/mem.h"
#include "daemon/util/json_text.h"
#include "protocol/json_parse.h"

json_t *control_parse_body(const struct exchange *exchange, struct error *err)
{
    const struct body *body = &exchange->body;
    json_error_t fault = {0};
    json_t *root = body->size ? json_parse(body->data, body->size, JSON_REJECT_DUPLICATES, &fault)
                              : json_object();
    if (json_is_object(root))
        return root;
    if (!root && (!body->size || json_parse_lacked_memory(&fault))) {
        error_no_memory(err);
        return NULL;
    }
    error_record(err, ERROR_INVALID, "the body must be empty or a JSON object: %s",
                 root ? "it is an array" : fault.text);
    json_decref(root);
    return NULL;
}

struct listing {
    struct buffer *out;
    bool only_ready;
};

static void print_entry(void *context, const struct index_entry *entry)
{
    const struct listing *listing = context;
    struct buffer *out = listing->out;
    if (listing->only_ready && !(entry->state && strcmp(entry->state, "READY") == 0))
        return;
    json_begin_named(out, entry->name);
    if (entry->version)
        buffer_printf(out, ",\"version\":\"%" PRId64 "\"", entry->version);
    if (entry->state)
        buffer_printf(out, ",\"state\":\"%s\"", entry->state);
    if (entry->reason) {
        buffer_puts(out, ",\"reason\":");
        json_string_print(out, entry->reason);
    }
    buffer_puts(out, "}");
}

static bool print_index(struct exchange *exchange, struct error *err)
{
    json_auto_t *body = control_parse_body(exchange, err);
    if (!body)
        return false;
    const json_t *ready = json_object_get(body, "ready");
    if (ready && !json_is_boolean(ready))
        return error_set(err, ERROR_INVALID, "'ready' must be true or false");
    struct listing listing = {&exchange->text, json_is_true(ready)};
    buffer_puts(listing.out, "[");
    bool ok = repository_index(exchange->venue->repository, print_entry, &listing, err);
    buffer_puts(listing.out, "]");
    return ok;
}

static void answer_index(struct exchange *exchange)
{
    struct error err;
    if (print_index(exchange, &err))
        exchange_answer(exchange);
    else
        exchange_fail(exchange, &err);
}

void control_index(struct exchange *exchange)
{
    exchange_offload(exchange, answer_index);
}

/* The change borrows from the body. */
static bool read_parameters(json_t *body, struct change *change, struct error *err)
{
    json_t *parameters = json_object_get(body, "parameters"), *value;
    const char *key;
    json_object_foreach (parameters, key, value)
        if (!change_check_parameter(key, err))
            return false;
    value = json_object_get(parameters, "config");
    change->config = json_string_value(value);
    if (value && !change->config)
        return error_set(err, ERROR_INVALID, "'config' must be a string that holds JSON");
    value = json_object_get(parameters, "unload_dependents");
    change->unloads_dependents = json_is_true(value);
    return !value || json_is_boolean(value) ||
           error_set(err, ERROR_INVALID, "'unload_dependents' must be true or false");
}

struct pending_change {
    struct change change;
    struct exchange *exchange;
    char config[];
};

static void on_changed(struct change *change)
{
    AUTO_FREE struct pending_change *pending = CONTAINER_OF(change, struct pending_change, change);
    struct exchange *exchange = pending->exchange;
    if (change->error.code == ERROR_NONE)
        exchange_answer(exchange);
    else if (change_blames_model(change))
        exchange_fail_as(exchange, MHD_HTTP_BAD_REQUEST, &change->error);
    else
        exchange_fail(exchange, &change->error);
    exchange_resume_soon(exchange);
}

static bool begin_change(struct exchange *exchange, bool unloads, struct error *err)
{
    struct change change = {.name = exchange->model, .unloads = unloads, .done = on_changed};
    json_auto_t *body = control_parse_body(exchange, err);
    if (!body || !read_parameters(body, &change, err))
        return false;
    size_t config_bytes = change.config ? strlen(change.config) + 1 : 0;
    struct pending_change *pending = mem_new(1, sizeof *pending + config_bytes);
    if (!pending)
        return error_no_memory(err);
    pending->change = change;
    pending->exchange = exchange;
    if (change.config)
        pending->change.config = memcpy(pending->config, change.config, config_bytes);
    exchange_suspend(exchange);
    repository_change(exchange->venue->repository, &pending->change);
    return true;
}

void control_load(struct exchange *exchange)
{
    struct error err;
    if (!begin_change(exchange, false, &err))
        exchange_fail(exchange, &err);
}

void control_unload(struct exchange *exchange)
{
    struct error err;
    if (!begin_change(exchange, true, &err))
        exchange_fail(exchange, &err);
}
