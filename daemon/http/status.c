#include "daemon/http/status.h"

#include "config.h"
#include "daemon/http/waking.h"
#include "daemon/model/model_config.h"
#include "daemon/monitor/metrics.h"
#include "daemon/monitor/stats_json.h"
#include "daemon/util/json_text.h"
#include "daemon/vision/vision.h"

void status_live(struct exchange *exchange)
{
    buffer_puts(&exchange->text, "{\"live\":true}");
    exchange_answer(exchange);
}

void status_answer_readiness(struct exchange *exchange, bool is_ready, const struct error *why_not)
{
    exchange->is_probe = true;
    buffer_puts(&exchange->text, is_ready ? "\"ready\":true}" : "\"ready\":false,");
    if (is_ready)
        exchange_answer(exchange);
    else
        exchange_fail_as(exchange, exchange_status_of(why_not->code), why_not);
}

void status_ready(struct exchange *exchange)
{
    struct error err;
    buffer_puts(&exchange->text, "{");
    status_answer_readiness(exchange, door_check_ready(exchange->venue->door, &err), &err);
}

void status_server(struct exchange *exchange)
{
    json_begin_named(&exchange->text, exchange->venue->settings->server_name);
    buffer_puts(&exchange->text, ",\"version\":\"" PACKAGE_VERSION "\",\"extensions\":[");
    for (const char *const *name = door_extensions(exchange->venue->door); *name; name++)
        buffer_printf(&exchange->text, "\"%s\"%s", *name, name[1] ? "," : "]}");
    exchange_answer(exchange);
}

void status_openapi(struct exchange *exchange)
{
    extern const char embedded_openapi_json[];
    struct MHD_IoVec text = {embedded_openapi_json, strlen(embedded_openapi_json)};
    exchange_answer_pieces(exchange, &text, 1, "application/json");
}

void status_model_ready(struct exchange *exchange)
{
    struct error err;
    OWNED(version) *version =
        repository_get(exchange->venue->repository, exchange->model, exchange->version, &err);
    json_begin_named(&exchange->text, exchange->model);
    buffer_puts(&exchange->text, ",");
    status_answer_readiness(exchange, version, &err);
}

static void print_ports(struct buffer *out, const char *key, const struct port *ports, size_t count)
{
    buffer_printf(out, ",\"%s\":[", key);
    for (const struct port *port = ports; port < ports + count; port++) {
        json_begin_named(out, port->name);
        /* The protocol has no way to say that even the rank varies. */
        buffer_printf(out, ",\"datatype\":\"%s\",\"shape\":%s}", dtype_wire_name(port->dtype),
                      port->shape.rank == RANK_UNKNOWN ? "[-1]" : shape_text(&port->shape).text);
    }
    buffer_puts(out, "]");
}

static void print_number(void *out, struct version *version)
{
    json_separate(out);
    json_string_print(out, version->number_text);
}

static void answer_metadata(struct exchange *exchange, const struct load_wait *wait)
{
    struct version *version = wait->version;
    struct buffer *out = &exchange->text;
    const struct ports *ports = &version->ports;
    struct error ignored;
    json_begin_named(out, version->name);
    buffer_puts(out, ",\"versions\":[");
    if (exchange->version || !repository_visit_model(exchange->venue->repository, version->name,
                                                     print_number, out, &ignored))
        print_number(out, version);
    buffer_printf(out, "],\"platform\":\"%s\"", version_platform(version));
    print_ports(out, "inputs", ports->inputs, ports->n_inputs);
    print_ports(out, "outputs", ports->outputs, ports->n_outputs);
    if (version->settings.vision)
        vision_print(version->settings.vision, out);
    buffer_puts(out, "}");
    exchange_answer(exchange);
}

void status_model(struct exchange *exchange)
{
    static const struct waking_route route = {.proceed = answer_metadata};
    waking_use_model(exchange, &route);
}

static void answer_config(struct exchange *exchange, const struct load_wait *wait)
{
    model_config_print_json(wait->version, &exchange->text);
    exchange_answer(exchange);
}

void status_model_config(struct exchange *exchange)
{
    static const struct waking_route route = {.proceed = answer_config};
    waking_use_model(exchange, &route);
}

void status_models(struct exchange *exchange)
{
    SCOPED(region) memory = {0};
    struct text_list names = {0};
    struct error err;
    if (!repository_list(exchange->venue->repository, &memory, &names, &err)) {
        exchange_fail(exchange, &err);
        return;
    }
    buffer_puts(&exchange->text, "{\"models\":[");
    for (size_t i = 0; i < names.count; i++) {
        json_separate(&exchange->text);
        json_string_print(&exchange->text, names.items[i]);
    }
    buffer_puts(&exchange->text, "]}");
    exchange_answer(exchange);
}

void status_model_stats(struct exchange *exchange)
{
    const struct venue *venue = exchange->venue;
    struct error err;
    if (stats_json_print(&exchange->text, venue->service, venue->repository, exchange->model,
                         exchange->version, &err))
        exchange_answer(exchange);
    else
        exchange_fail(exchange, &err);
}

void status_all_stats(struct exchange *exchange)
{
    exchange_offload(exchange, status_model_stats); /* the path names no model */
}

static void answer_metrics(struct exchange *exchange)
{
    const char *wish =
        MHD_lookup_connection_value(exchange->mhd, MHD_GET_ARGUMENT_KIND, "triton_durations");
    bool has_triton_durations = wish ? strcmp(wish, "true") == 0 : exchange->is_on_metrics_port;
    struct buffer *text = &exchange->text;
    struct error err;
    if (metrics_print(text, exchange->venue->door, has_triton_durations, &err))
        exchange_answer_pieces(exchange, &(struct MHD_IoVec){text->data, text->size}, 1,
                               "text/plain; version=0.0.4; charset=utf-8");
    else
        exchange_fail(exchange, &err);
}

void status_metrics(struct exchange *exchange)
{
    exchange_offload_to(exchange, exchange->venue->reporter, answer_metrics);
}
