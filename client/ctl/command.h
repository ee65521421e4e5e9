/* client/ctl/command.h: the commands of inferctl, and what they share. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "base/tensor.h"
#include "client/inferd.h"

/* Scripts test for these, so they stay. */
enum exit_status {
    EXIT_DONE = 0,
    EXIT_REFUSED = 1,
    EXIT_USAGE = 2,
    EXIT_UNREACHABLE = 3,
    EXIT_NOT_FOUND = 4,
    EXIT_UNAVAILABLE = 5,
    EXIT_TIMED_OUT = 6,
    EXIT_BAD_FILE = 7,
};

struct arguments {
    const char **items;
    size_t count;
};

struct command {
    struct inferd_client *client;
    const char *model; /* NULL if none is named */
    int timeout_ms;
    bool wants_json;

    struct arguments inputs, shapes; /* NAME=... */
    const char *output_dir;
    size_t concurrency;
    double seconds;
    bool shares_memory;

    struct arguments images;     /* paths */
    uint64_t top, threshold_ppm; /* 0 for the daemon's default */
};

enum exit_status command_models(const struct command *command);
enum exit_status command_status(const struct command *command);
enum exit_status command_load(const struct command *command);
enum exit_status command_unload(const struct command *command);
enum exit_status command_infer(const struct command *command);
enum exit_status command_classify(const struct command *command);
enum exit_status command_detect(const struct command *command);
enum exit_status command_bench(const struct command *command);

/* Gives the client the first key in the file, or if that is NULL the environment's. */
enum exit_status command_set_key(const struct command *command, const char *path);

enum exit_status command_status_of(enum inferd_code code);
/* Writes a line to standard error. */
PRINTF_LIKE(1) void command_complain(const char *format, ...);
/* These complain, and yield the status to exit with. Macros let analysers see that it is not 0. */
#define command_fail(status, ...) (command_complain(__VA_ARGS__), status)
enum exit_status command_fail_by_code(enum inferd_code code, const char *message);
#define command_fail_for_memory() command_fail(EXIT_REFUSED, "out of memory")

/* Writes a line to standard output. */
enum exit_status command_print(const struct buffer *line);

DEFINE_OWNED(inferd_metadata);
DEFINE_OWNED(inferd_request);

enum exit_status command_get_metadata(const struct command *command,
                                      struct inferd_metadata **metadata);

/* The library's tensor as one of ours. It borrows the data. */
struct tensor tensor_of(const struct inferd_tensor *tensor);
/* The members "name", "datatype" and "shape" of a JSON object. */
void print_tensor_members(struct buffer *out, const char *name, const struct tensor *tensor);
