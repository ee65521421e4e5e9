/* inferctl classify and detect. Several files are in flight, and are reported in their order. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/ctl/findings.h"
#include "client/ctl/progress.h"

enum {
    MAX_IN_FLIGHT = 64,         /* enough to fill the batches of a GPU */
    MAX_HELD_BYTES = 128 << 20, /* beyond which no further file is read */
    MAX_FILE_BYTES = 1 << 30,   /* ends the reading of a video or a device */
};

struct slot {
    struct inferd_request *request;
    struct buffer file;
    int read_errno; /* if not 0, nothing was sent */
};

struct album {
    const struct command *command;
    struct findings_style style;
    struct progress progress;
    struct slot slots[MAX_IN_FLIGHT];
    size_t n_reported, n_sent, most_in_flight, held_bytes;
    enum exit_status status; /* of the first failure */
    bool is_hopeless;
};

static void album_clear(struct album *album)
{
    progress_clear(&album->progress);
    for (size_t i = 0; i < MAX_IN_FLIGHT; i++) {
        inferd_request_free(album->slots[i].request);
        buffer_clear(&album->slots[i].file);
    }
}

static struct slot *slot_of(struct album *album, size_t number)
{
    return &album->slots[number % MAX_IN_FLIGHT];
}

/* These give 0, or an errno. */
static int read_to_end(int fd, struct buffer *file)
{
    enum { STEP_BYTES = 256 << 10 };
    while (file->size <= MAX_FILE_BYTES) {
        char *room = buffer_reserve(file, STEP_BYTES);
        if (!room)
            return ENOMEM;
        ssize_t size = read(fd, room, STEP_BYTES);
        if (size <= 0)
            return size ? errno : 0;
        buffer_commit(file, (size_t)size);
    }
    return EFBIG;
}

static int read_file(const char *path, struct buffer *file)
{
    if (strcmp(path, "-") == 0)
        return read_to_end(STDIN_FILENO, file);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int failure = read_to_end(fd, file);
    close(fd);
    return failure;
}

static struct inferd_request *new_request(const struct album *album)
{
    const struct command *command = album->command;
    struct inferd_request *request =
        album->style.has_boxes ? inferd_request_new_detect(command->client, command->model)
                               : inferd_request_new_classify(command->client, command->model);
    inferd_request_set_option(request, INFERD_OPTION_TOP, command->top);
    inferd_request_set_option(request, INFERD_OPTION_THRESHOLD_PPM, command->threshold_ppm);
    return request;
}

static bool may_send(const struct album *album)
{
    return album->n_sent < album->command->images.count &&
           album->n_sent - album->n_reported < album->most_in_flight &&
           album->held_bytes <= MAX_HELD_BYTES;
}

/* A failure stays with the slot, until its turn to be reported. */
static void send_next(struct album *album)
{
    struct slot *slot = slot_of(album, album->n_sent);
    slot->read_errno = read_file(album->command->images.items[album->n_sent++], &slot->file);
    album->held_bytes += slot->file.size;
    if (slot->read_errno)
        return;
    if (!slot->request)
        slot->request = new_request(album);
    inferd_request_set_image(slot->request, NULL, slot->file.data, slot->file.size);
    inferd_request_submit(slot->request, album->command->timeout_ms, 0);
}

static bool is_pending(const struct slot *slot)
{
    return inferd_request_code(slot->request) == INFERD_PENDING;
}

static void await(struct album *album, const struct slot *slot)
{
    double share = (double)album->n_reported / (double)album->command->images.count;
    while (is_pending(slot)) {
        progress_show(&album->progress, clock_now_ns(), share);
        inferd_client_next(album->command->client, PROGRESS_INTERVAL_MS);
    }
}

/* Our other files may be what filled the daemon. So this one gets a try alone, and fewer follow. */
static void retry_alone(struct album *album, struct slot *slot)
{
    album->most_in_flight = MAX(album->most_in_flight / 2, 1);
    for (size_t i = album->n_reported; i < album->n_sent; i++)
        await(album, slot_of(album, i));
    inferd_request_submit(slot->request, album->command->timeout_ms, 0);
    await(album, slot);
}

/* Whether every file would fail so. Where the code does not tell, an empty image is sent: if that
 * gets the same message, the fault is the model's and not the file's. */
static bool is_hopeless(const struct album *album, const struct slot *slot)
{
    switch (inferd_request_code(slot->request)) {
    case INFERD_TOO_LARGE:
    case INFERD_UNSUPPORTED_MEDIA:
    case INFERD_NO_MEMORY:
        return false;
    case INFERD_INVALID:
    case INFERD_UNAVAILABLE:
        break;
    default:
        return true;
    }
    if (slot->file.size == 0)
        return false;
    OWNED(inferd_request) *probe = new_request(album);
    inferd_request_set_image(probe, NULL, NULL, 0);
    inferd_request_run(probe, album->command->timeout_ms);
    return strcmp(inferd_request_error(probe), inferd_request_error(slot->request)) == 0;
}

static enum exit_status report(struct album *album, const struct slot *slot, const char *path)
{
    enum inferd_code code = slot->read_errno ? INFERD_IO : inferd_request_code(slot->request);
    if (code || isatty(STDOUT_FILENO))
        progress_clear(&album->progress);
    if (!code)
        return findings_show(&album->style, path, slot->request);

    const char *message =
        slot->read_errno ? strerror(slot->read_errno) : inferd_request_error(slot->request);
    album->is_hopeless = !slot->read_errno && is_hopeless(album, slot);
    if (album->is_hopeless)
        return command_fail_by_code(code, message);
    findings_show_failure(&album->style, path, code, message);
    return command_fail(slot->read_errno ? EXIT_BAD_FILE : command_status_of(code), "%s: %s", path,
                        message);
}

static void report_next(struct album *album)
{
    struct slot *slot = slot_of(album, album->n_reported);
    await(album, slot);
    if (!slot->read_errno && inferd_request_code(slot->request) == INFERD_UNAVAILABLE)
        retry_alone(album, slot);
    enum exit_status status = report(album, slot, album->command->images.items[album->n_reported]);
    album->status = album->status ? album->status : status;
    album->is_hopeless |= fflush(stdout) != 0;
    album->held_bytes -= slot->file.size;
    buffer_clear(&slot->file);
    album->n_reported++;
}

static enum exit_status run(const struct command *command, bool has_boxes)
{
    SCOPED(album)
    album = {
        .command = command,
        .style = findings_choose_style(command, has_boxes),
        .progress = progress_start(has_boxes ? "detecting" : "classifying"),
        .most_in_flight = MAX_IN_FLIGHT,
    };
    while (album.n_reported < command->images.count && !album.is_hopeless) {
        if (may_send(&album))
            send_next(&album);
        else
            report_next(&album);
    }
    return album.status;
}

enum exit_status command_classify(const struct command *command)
{
    return run(command, false);
}

enum exit_status command_detect(const struct command *command)
{
    return run(command, true);
}
