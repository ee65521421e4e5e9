/* The command "status". */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "client/ctl/command.h"
#include "client/ctl/histogram.h"
#include "client/ctl/table.h"
#include "protocol/json_string.h"

typedef const struct inferd_tensor *port_getter(const struct inferd_metadata *, size_t);

static void print_ports(struct buffer *out, const char *key, const struct inferd_metadata *metadata,
                        port_getter *get)
{
    buffer_printf(out, ",\"%s\":[", key);
    const struct inferd_tensor *port;
    for (size_t i = 0; (port = get(metadata, i)); i++) {
        struct tensor tensor = tensor_of(port);
        buffer_puts(out, i ? ",{" : "{");
        print_tensor_members(out, inferd_tensor_name(port), &tensor);
        buffer_puts(out, "}");
    }
    buffer_puts(out, "]");
}

static int append_bytes(const char *bytes, size_t size, void *out)
{
    buffer_append(out, bytes, size);
    return 0;
}

static enum exit_status print_json(bool is_ready, const json_t *statistics,
                                   const struct inferd_metadata *metadata)
{
    SCOPED(buffer) out = {0};
    buffer_printf(&out, "{\"ready\":%s", is_ready ? "true" : "false");
    if (metadata) {
        buffer_puts(&out, ",\"platform\":");
        json_string_print(&out, inferd_metadata_platform(metadata));
        print_ports(&out, "inputs", metadata, inferd_metadata_input);
        print_ports(&out, "outputs", metadata, inferd_metadata_output);
    }
    buffer_puts(&out, ",");
    if (json_dump_callback(statistics, append_bytes, &out, JSON_COMPACT | JSON_EMBED) != 0)
        return command_fail_for_memory();
    buffer_puts(&out, "}");
    return command_print(&out);
}

/* These take a missing or mistyped member as "" or 0. */
static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void add_mean(struct table *table, const json_t *duration)
{
    double count = number_at(duration, "count");
    table_add(table, "%s", count > 0 ? duration_text(number_at(duration, "ns") / count).text : "-");
}

static void add_statistics(struct table *table, const json_t *model)
{
    const json_t *requests = json_object_get(model, "inference_stats");
    const json_t *scheduling = json_object_get(model, "scheduling");
    double runs = number_at(model, "execution_count");
    table_add(table, "%s", text_at(model, "name"));
    table_add(table, "%s", text_at(model, "version"));
    table_add(table, "%.0f", number_at(json_object_get(requests, "success"), "count"));
    table_add(table, "%.0f", number_at(json_object_get(requests, "fail"), "count"));
    table_add(table, "%.0f", number_at(scheduling, "waiting"));
    table_add(table, "%.0f", number_at(scheduling, "running"));
    if (runs > 0)
        table_add(table, "%.1f", number_at(model, "inference_count") / runs);
    else
        table_add(table, "-");
    add_mean(table, json_object_get(requests, "queue"));
    add_mean(table, json_object_get(requests, "success"));
}

static bool print_statistics(const json_t *models)
{
    SCOPED(table) table = {.n_columns = 9, .right_aligned = ~1U};
    table_add_titles(&table, "MODEL,VERSION,ANSWERED,FAILED,WAITING,RUNNING,ROWS/RUN,QUEUE,TOTAL");
    for (size_t i = 0; i < json_array_size(models); i++)
        add_statistics(&table, json_array_get(models, i));
    return table_print(&table);
}

static void add_ports(struct table *table, const char *role, const struct inferd_metadata *metadata,
                      port_getter *get)
{
    const struct inferd_tensor *port;
    for (size_t i = 0; (port = get(metadata, i)); i++) {
        struct tensor tensor = tensor_of(port);
        table_add(table, "%s", role);
        table_add(table, "%s", inferd_tensor_name(port));
        table_add(table, "%s", dtype_wire_name(tensor.dtype));
        table_add(table, "%s", shape_text(&tensor.shape).text);
    }
}

static bool print_model(const json_t *model, const struct inferd_metadata *metadata)
{
    const json_t *scheduling = json_object_get(model, "scheduling");
    SCOPED(table) facts = {.n_columns = 2};
    table_add(&facts, "Platform:");
    table_add(&facts, "%s", inferd_metadata_platform(metadata));
    table_add(&facts, "Batching:");
    if (json_is_true(json_object_get(scheduling, "merges")))
        table_add(&facts, "requests are merged");
    else
        table_add(&facts, "requests run apart: %s", text_at(scheduling, "reason"));

    SCOPED(table) ports = {.n_columns = 4};
    table_add_titles(&ports, "TENSOR,NAME,TYPE,SHAPE");
    add_ports(&ports, "input", metadata, inferd_metadata_input);
    add_ports(&ports, "output", metadata, inferd_metadata_output);
    putchar('\n');
    bool ok = table_print(&facts);
    putchar('\n');
    return ok && table_print(&ports);
}

static bool print_server(const json_t *statistics)
{
    SCOPED(table) facts = {.n_columns = 2};
    const json_t *devices = json_object_get(statistics, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        table_add(&facts, "Device:");
        table_add(&facts, "%s (%s), %.0f of %.0f workers busy", text_at(device, "id"),
                  text_at(device, "name"), number_at(device, "busy_workers"),
                  number_at(device, "workers"));
    }
    const json_t *reload = json_object_get(statistics, "reload");
    const char *const notes[][2] = {
        {"No GPU:", text_at(statistics, "cpu_fallback")},
        {"Last reload failed:", text_at(reload, "error")},
        {"Needs a restart:", text_at(reload, "needs_restart")},
    };
    for (size_t i = 0; i < COUNT_OF(notes); i++) {
        if (!notes[i][1][0])
            continue;
        table_add(&facts, "%s", notes[i][0]);
        table_add(&facts, "%s", notes[i][1]);
    }
    putchar('\n');
    return table_print(&facts);
}

static enum exit_status print_text(bool is_ready, const json_t *statistics,
                                   const struct inferd_metadata *metadata)
{
    const json_t *models = json_object_get(statistics, "model_stats");
    if (!metadata)
        printf("The server is %s.\n\n", is_ready ? "ready" : "not ready");
    bool ok =
        print_statistics(models) &&
        (metadata ? print_model(json_array_get(models, 0), metadata) : print_server(statistics));
    return ok ? EXIT_DONE : command_fail_for_memory();
}

enum exit_status command_status(const struct command *command)
{
    OWNED(inferd_metadata) *metadata = NULL;
    enum exit_status status = command->model ? command_get_metadata(command, &metadata) : EXIT_DONE;
    if (status)
        return status;
    struct inferd_status *server;
    enum inferd_code code =
        inferd_client_status(command->client, command->model, command->timeout_ms, &server);
    if (code)
        return command_fail_by_code(code, inferd_client_error(command->client));
    bool is_ready = metadata || inferd_status_ready(server);
    json_auto_t *statistics = json_loads(inferd_status_json(server), 0, NULL);
    inferd_status_free(server);

    if (!json_is_array(json_object_get(statistics, "model_stats")))
        return command_fail_by_code(INFERD_PROTOCOL, "the server's statistics are malformed");
    status = (command->wants_json ? print_json : print_text)(is_ready, statistics, metadata);
    return status || is_ready ? status : EXIT_UNAVAILABLE;
}
