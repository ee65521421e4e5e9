#include "client/ctl/command.h"

#include <stdarg.h>
#include <stdio.h>

#include "client/ctl/table.h"
#include "protocol/json_string.h"

void command_complain(const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    mask_control_characters(message);
    fflush(stdout);
    fprintf(stderr, "inferctl: %s\n", message);
}

enum exit_status command_status_of(enum inferd_code code)
{
    switch (code) {
    case INFERD_DISCONNECTED:
    case INFERD_PROTOCOL:
        return EXIT_UNREACHABLE;
    case INFERD_NOT_FOUND:
        return EXIT_NOT_FOUND;
    case INFERD_UNAVAILABLE:
        return EXIT_UNAVAILABLE;
    case INFERD_DEADLINE:
        return EXIT_TIMED_OUT;
    default:
        return EXIT_REFUSED;
    }
}

enum exit_status command_fail_by_code(enum inferd_code code, const char *message)
{
    return command_fail(command_status_of(code), "%s", message);
}

enum exit_status command_print(const struct buffer *line)
{
    if (line->failed)
        return command_fail_for_memory();
    puts(line->data);
    return EXIT_DONE;
}

enum exit_status command_get_metadata(const struct command *command,
                                      struct inferd_metadata **metadata)
{
    enum inferd_code code =
        inferd_client_metadata(command->client, command->model, 0, command->timeout_ms, metadata);
    return code ? command_fail_by_code(code, inferd_client_error(command->client)) : EXIT_DONE;
}

struct tensor tensor_of(const struct inferd_tensor *tensor)
{
    struct tensor ours = {
        .dtype = (enum dtype)inferd_tensor_type(tensor),
        .shape.rank = inferd_tensor_rank(tensor),
        .data = (void *)inferd_tensor_data(tensor),
    };
    for (int axis = 0; axis < ours.shape.rank; axis++)
        ours.shape.dims[axis] = inferd_tensor_shape(tensor)[axis];
    return ours;
}

void print_tensor_members(struct buffer *out, const char *name, const struct tensor *tensor)
{
    buffer_puts(out, "\"name\":");
    json_string_print(out, name);
    buffer_printf(out, ",\"datatype\":\"%s\",\"shape\":%s", dtype_wire_name(tensor->dtype),
                  tensor->shape.rank == RANK_UNKNOWN ? "[-1]" : shape_text(&tensor->shape).text);
}
