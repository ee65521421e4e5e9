/* Finding the API key. No flag takes the key itself, as other users can read a command line. */
#include <stdio.h>
#include <stdlib.h>

#include "client/ctl/command.h"
#include "protocol/key_text.h"

enum { MAX_FILE_BYTES = 64 << 10 };

static enum exit_status set_first_key(const struct command *command, char *text, size_t size,
                                      const char *source, enum exit_status failure)
{
    struct key_reader reader = {.rest = text, .size = size};
    struct key_line line;
    struct error err;
    if (!key_reader_next(&reader, &line, &err))
        return command_fail(failure, "%s:%zu: %s", source, reader.line_number, err.message);
    if (!line.key)
        return command_fail(failure, "%s holds no key", source);
    return inferd_client_set_key(command->client, line.key) ? command_fail_for_memory() : EXIT_DONE;
}

enum exit_status command_set_key(const struct command *command, const char *path)
{
    char text[MAX_FILE_BYTES];
    if (!path) {
        const char *key = getenv("INFERD_API_KEY");
        if (!key || !key[0])
            return EXIT_DONE;
        int size = snprintf(text, sizeof text, "%.*s", MAX_FILE_BYTES - 1, key);
        return set_first_key(command, text, (size_t)size, "INFERD_API_KEY", EXIT_USAGE);
    }
    FILE *file = fopen(path, "re"); /* which may be a pipe from a password manager */
    size_t size = file ? fread(text, 1, sizeof text - 1, file) : 0;
    enum exit_status status =
        !file || ferror(file) ? command_fail(EXIT_BAD_FILE, "%s: %m", path) : EXIT_DONE;
    if (file)
        fclose(file);
    text[size] = '\0';
    return status ? status : set_first_key(command, text, size, path, EXIT_BAD_FILE);
}
