#include "daemon/socket/control.h"

#include "base/mem.h"
#include "config.h"
#include "daemon/monitor/stats_json.h"

static void put_hello(struct frame_writer *writer, const void *subject)
{
    const struct settings *settings = subject;
    frame_put_number(writer, FIELD_PROTOCOL, FRAME_PROTOCOL);
    frame_put_number(writer, FIELD_MAX_FRAME_BYTES, settings->max_body_bytes);
    frame_put_number(writer, FIELD_MAX_IN_FLIGHT, MAX_CALLS_IN_FLIGHT);
    frame_put_text(writer, FIELD_SOFTWARE, PACKAGE_NAME " " PACKAGE_VERSION);
}

bool socket_hello(struct call *call, const struct frame *frame, struct error *err)
{
    if (frame->numbers[FIELD_PROTOCOL] == 0)
        return error_set(err, ERROR_INVALID, "HELLO lacks the field 'protocol'");
    call_answer_with(call, put_hello, call_door(call)->settings);
    return true;
}

static void put_ports(struct frame_writer *writer, enum field_tag tag, const struct port *ports,
                      size_t count)
{
    for (const struct port *port = ports; port < ports + count; port++)
        frame_put_tensor(
            writer, tag,
            &(struct frame_tensor){.name = port->name, .dtype = port->dtype, .shape = port->shape});
}

static void put_metadata(struct frame_writer *writer, const void *subject)
{
    const struct version *version = subject;
    frame_put_text(writer, FIELD_MODEL, version->name);
    frame_put_number(writer, FIELD_MODEL_VERSION, (uint64_t)version->number);
    frame_put_text(writer, FIELD_PLATFORM, version_platform(version));
    put_ports(writer, FIELD_INPUT, version->ports.inputs, version->ports.n_inputs);
    put_ports(writer, FIELD_OUTPUT, version->ports.outputs, version->ports.n_outputs);
}

bool socket_metadata(struct call *call, const struct frame *frame UNUSED, struct version *version,
                     struct error *err UNUSED)
{
    call_answer_with(call, put_metadata, version);
    return true;
}

bool socket_add_region(struct call *call, const struct frame *frame, int fd, struct error *err)
{
    if (fd < 0)
        return error_set(err, ERROR_INVALID,
                         "no descriptor came with the first byte of ADD_REGION; shared memory "
                         "needs the Unix socket");
    struct peer *peer = call->peer;
    /* A reload may have changed it. */
    peer->mappings.budget->limit_bytes = service_budget(peer->hall->door->service)->limit_bytes;
    if (!mappings_add(&peer->mappings, frame->numbers[FIELD_REGION], fd, err))
        return false;
    call_answer_with(call, NULL, NULL);
    return true;
}

bool socket_drop_region(struct call *call, const struct frame *frame, struct error *err)
{
    if (!mappings_drop(&call->peer->mappings, frame->numbers[FIELD_REGION], err))
        return false;
    call_answer_with(call, NULL, NULL);
    return true;
}

/* The state of a call that another thread works on. */
struct errand {
    struct call *call;
    struct change change; /* its name and its error serve the other errands too */
    fields_function *put_fields;
    struct buffer result; /* JSON, or an array of struct frame_entry */
    struct region texts;
    const char *version; /* `number`, or NULL */
    char number[VERSION_TEXT_BYTES];
    bool is_ready;
};

static void release_errand(struct call *call)
{
    struct errand *errand = call->state;
    buffer_clear(&errand->result);
    region_clear(&errand->texts);
    mem_free(errand);
}

static struct errand *errand_new(struct call *call, const char *name, struct error *err)
{
    struct errand *errand = mem_new(1, sizeof *errand);
    if (errand) {
        errand->call = call;
        call->state = errand;
        call->release = release_errand;
        errand->change.name = name ? region_strdup(&errand->texts, name) : NULL;
        if (!name || errand->change.name)
            return errand;
    }
    error_no_memory(err);
    return NULL;
}

static struct errand *errand_of(struct task *task)
{
    return CONTAINER_OF(task, struct call, task)->state;
}

static void answer_errand(struct task *task)
{
    struct errand *errand = errand_of(task);
    if (errand->change.error.code == ERROR_NONE)
        call_answer_with(errand->call, errand->put_fields, errand);
    else
        call_fail(errand->call, &errand->change.error);
}

static void errand_end(struct errand *errand)
{
    loop_post(errand->call->peer->hall->loop, &errand->call->task, answer_errand);
}

static void keep_entry(void *context, const struct index_entry *found)
{
    struct errand *errand = context;
    struct frame_entry entry = {
        .name = region_strdup(&errand->texts, found->name),
        .state = region_strdup(&errand->texts, found->state ? found->state : ""),
        .reason = region_strdup(&errand->texts, found->reason ? found->reason : ""),
        .version = (uint64_t)found->version,
    };
    buffer_append(&errand->result, &entry, sizeof entry);
    if (!entry.name || !entry.state || !entry.reason || errand->result.failed)
        error_no_memory(&errand->change.error);
}

static void put_entries(struct frame_writer *writer, const void *subject)
{
    const struct buffer *result = &((const struct errand *)subject)->result;
    for (size_t i = 0; i < result->size / sizeof(struct frame_entry); i++)
        frame_put_entry(writer, (const struct frame_entry *)result->data + i);
}

static void gather_entries(struct task *task)
{
    struct errand *errand = errand_of(task);
    struct error err;
    if (!repository_index(call_door(errand->call)->repository, keep_entry, errand, &err))
        errand->change.error = err;
    errand_end(errand);
}

bool socket_list(struct call *call, struct error *err)
{
    struct errand *errand = errand_new(call, NULL, err);
    if (!errand)
        return false;
    errand->put_fields = put_entries;
    door_offload(call_door(call), call->peer->client, &call->task, gather_entries);
    return true;
}

static void put_status(struct frame_writer *writer, const void *subject)
{
    const struct errand *errand = subject;
    frame_put_number(writer, FIELD_READY, errand->is_ready);
    frame_put_text(writer, FIELD_JSON, errand->result.data);
}

static void gather_status(struct task *task)
{
    struct errand *errand = errand_of(task);
    const struct door *door = call_door(errand->call);
    struct error err;
    errand->is_ready = door_check_ready(door, &err);
    if (!stats_json_print(&errand->result, door->service, door->repository, errand->change.name,
                          errand->version, &err))
        errand->change.error = err;
    errand_end(errand);
}

bool socket_status(struct call *call, const struct frame *frame, struct error *err)
{
    struct errand *errand = errand_new(call, frame_text(frame, FIELD_MODEL), err);
    if (!errand)
        return false;
    errand->version = call_model_version(frame, errand->number);
    errand->put_fields = put_status;
    door_offload(call_door(call), call->peer->client, &call->task, gather_status);
    return true;
}

static void on_changed(struct change *change)
{
    errand_end(CONTAINER_OF(change, struct errand, change));
}

bool socket_change(struct call *call, const struct frame *frame, struct error *err)
{
    const char *name = call_model_name(frame, err);
    struct errand *errand = name ? errand_new(call, name, err) : NULL;
    if (!errand)
        return false;
    errand->change.unloads = frame->type == FRAME_UNLOAD;
    errand->change.done = on_changed;
    repository_change(call_door(call)->repository, &errand->change);
    return true;
}
