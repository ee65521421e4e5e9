#include "client/lib/outbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_PARTS = 256 };

struct note_parcel {
    struct parcel parcel;
    struct iovec part;
    char bytes[];
};

void outbox_init(struct outbox *outbox)
{
    list_init(&outbox->parcels);
}

void outbox_add(struct outbox *outbox, struct parcel *parcel)
{
    parcel->sent_bytes = 0;
    list_append(&outbox->parcels, &parcel->link);
}

static struct parcel *first_parcel(const struct outbox *outbox)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that freed notes left the list first */
    return list_item(&outbox->parcels, outbox->parcels.next, offsetof(struct parcel, link));
}

static struct note_parcel *note_new(size_t size_bytes)
{
    struct note_parcel *note = malloc(sizeof *note + size_bytes);
    if (!note)
        return NULL;
    note->part = (struct iovec){note->bytes, size_bytes};
    note->parcel = (struct parcel){
        .parts = &note->part,
        .n_parts = 1,
        .size_bytes = size_bytes,
        .is_note = true,
        .passed_fd = -1,
    };
    return note;
}

/* For a parcel that has left the list. */
static void release(struct parcel *parcel)
{
    if (!parcel->is_note)
        return;
    if (parcel->passed_fd >= 0)
        close(parcel->passed_fd);
    free(parcel);
}

/* Lists the unsent bytes, as far as there is room. */
static size_t list_unsent(const struct parcel *parcel, size_t skipped, struct iovec *parts,
                          size_t room)
{
    size_t count = 0;
    for (size_t i = 0; i < parcel->n_parts && count < room; i++) {
        struct iovec part = parcel->parts[i];
        size_t cut = MIN(skipped, part.iov_len);
        skipped -= cut;
        if (cut < part.iov_len)
            parts[count++] = (struct iovec){(char *)part.iov_base + cut, part.iov_len - cut};
    }
    return count;
}

bool outbox_withdraw(struct outbox *outbox, struct parcel *parcel)
{
    list_remove(&parcel->link);
    if (parcel->sent_bytes == 0 || parcel->sent_bytes == parcel->size_bytes)
        return true;
    /* The copy counts one byte as sent, so that nothing is put before it. */
    size_t start = parcel->sent_bytes - 1;
    struct note_parcel *rest = note_new(parcel->size_bytes - start);
    if (!rest)
        return false;
    struct iovec part;
    for (size_t at = start; list_unsent(parcel, at, &part, 1); at += part.iov_len)
        memcpy(rest->bytes + (at - start), part.iov_base, part.iov_len);
    rest->parcel.sent_bytes = 1;
    list_insert_after(&outbox->parcels, &rest->parcel.link);
    return true;
}

static void write_note(struct frame_writer *writer, const struct note *note)
{
    frame_begin(writer);
    frame_put_number(writer, note->tag, note->number);
    frame_put_text(writer, FIELD_KEY, note->key);
    frame_end(writer, note->type, 0, note->id);
}

bool outbox_add_note(struct outbox *outbox, const struct note *note)
{
    struct frame_writer measure = {0};
    write_note(&measure, note);
    struct note_parcel *added = note_new(measure.head_bytes);
    if (!added)
        return false;
    write_note(&(struct frame_writer){.bytes = added->bytes, .capacity = measure.head_bytes}, note);
    if (note->passed_fd &&
        (added->parcel.passed_fd = fcntl(*note->passed_fd, F_DUPFD_CLOEXEC, 0)) < 0) {
        free(added);
        return false;
    }

    struct parcel *first = first_parcel(outbox);
    if (note->goes_first && first)
        list_insert_after(first->sent_bytes ? &first->link : &outbox->parcels, &added->parcel.link);
    else
        list_append(&outbox->parcels, &added->parcel.link);
    return true;
}

void outbox_drop_notes(struct outbox *outbox)
{
    LIST_FOR_EACH (parcel, struct parcel, link, &outbox->parcels)
        if (parcel->is_note) {
            list_remove(&parcel->link);
            release(parcel);
        }
}

static bool is_held(const struct outbox *outbox, const struct parcel *parcel)
{
    return outbox->holds_regions && parcel->uses_regions && parcel->sent_bytes == 0;
}

bool outbox_can_send(const struct outbox *outbox)
{
    const struct parcel *first = first_parcel(outbox);
    return first && !is_held(outbox, first);
}

static ssize_t send_parts(int fd, struct iovec *parts, size_t n_parts, int passed_fd)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = n_parts};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed_fd)] = {0};
    if (passed_fd >= 0) {
        struct cmsghdr header = {
            .cmsg_len = CMSG_LEN(sizeof passed_fd),
            .cmsg_level = SOL_SOCKET,
            .cmsg_type = SCM_RIGHTS,
        };
        memcpy(control, &header, sizeof header);
        memcpy(control + CMSG_LEN(0), &passed_fd, sizeof passed_fd);
        message.msg_control = control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* A descriptor must ride on the first byte of its frame, so such a frame starts a new call. */
static size_t gather(const struct outbox *outbox, struct iovec parts[MAX_PARTS], int *passed_fd)
{
    size_t count = 0;
    LIST_FOR_EACH (parcel, struct parcel, link, &outbox->parcels) {
        bool passes_fd = parcel->passed_fd >= 0 && parcel->sent_bytes == 0;
        if (count == MAX_PARTS || is_held(outbox, parcel) || (passes_fd && count))
            break;
        if (passes_fd)
            *passed_fd = parcel->passed_fd;
        count += list_unsent(parcel, parcel->sent_bytes, parts + count, MAX_PARTS - count);
    }
    return count;
}

static void advance(struct outbox *outbox, size_t sent_bytes)
{
    for (struct parcel *parcel; sent_bytes && (parcel = first_parcel(outbox));) {
        size_t step = MIN(sent_bytes, parcel->size_bytes - parcel->sent_bytes);
        parcel->sent_bytes += step;
        sent_bytes -= step;
        if (parcel->sent_bytes == parcel->size_bytes) {
            list_pop(&outbox->parcels);
            release(parcel);
        }
    }
}

bool outbox_send(struct outbox *outbox, int fd, uint64_t *sent_bytes)
{
    while (outbox_can_send(outbox)) {
        struct iovec parts[MAX_PARTS];
        int passed_fd = -1;
        size_t n_parts = gather(outbox, parts, &passed_fd);
        ssize_t size = send_parts(fd, parts, n_parts, passed_fd);
        if (size < 0)
            return errno == EAGAIN || errno == EINTR;
        *sent_bytes += (uint64_t)size;
        advance(outbox, (size_t)size);
    }
    return true;
}
