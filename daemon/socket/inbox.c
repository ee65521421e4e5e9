#include "daemon/socket/inbox.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/mem.h"

enum { USUAL_BYTES = 32 << 10, DATA_BYTES_PER_READ = 4 << 20 };

static size_t charge_for(size_t capacity)
{
    return capacity > USUAL_BYTES ? capacity : 0;
}

static void free_bytes(struct inbox *inbox)
{
    mem_free(MOVE(inbox->bytes));
    budget_refund(inbox->budget, charge_for(inbox->capacity));
    inbox->capacity = 0;
}

static int pop_descriptor(struct inbox *inbox)
{
    int fd = inbox->passed[0].fd;
    inbox->passed[0] = inbox->passed[1];
    inbox->n_passed--;
    return fd;
}

void inbox_clear(struct inbox *inbox)
{
    free_bytes(inbox);
    while (inbox->n_passed)
        close(pop_descriptor(inbox));
}

bool inbox_reserve(struct inbox *inbox, size_t head_bytes, struct error *err)
{
    size_t capacity = MAX(head_bytes, USUAL_BYTES), size_bytes = inbox_size(inbox);
    char *bytes = inbox->bytes;
    if (capacity != inbox->capacity) {
        if (!budget_charge(inbox->budget, charge_for(capacity), err))
            return false;
        bytes = mem_aligned(capacity);
        if (!bytes) {
            budget_refund(inbox->budget, charge_for(capacity));
            return error_no_memory(err);
        }
    }
    if (size_bytes)
        memmove(bytes, inbox->bytes + inbox->start, size_bytes);
    if (bytes != inbox->bytes)
        free_bytes(inbox);
    inbox->bytes = bytes;
    inbox->capacity = capacity;
    inbox->start = 0;
    inbox->end = size_bytes;
    return true;
}

/* We read only while the first frame is incomplete. The older of two descriptors may be its own,
 * and the newer can then belong to no frame's start. */
static void keep_descriptor(struct inbox *inbox, int fd, uint64_t to)
{
    if (inbox->n_passed == COUNT_OF(inbox->passed))
        close(inbox->passed[--inbox->n_passed].fd);
    inbox->passed[inbox->n_passed++] = (struct passed_fd){fd, inbox->received_bytes, to};
}

ssize_t inbox_receive(struct inbox *inbox, int fd)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
    struct iovec room = {inbox->bytes + inbox->end, inbox->capacity - inbox->end};
    /* With room for exactly one descriptor, the kernel closes any others. */
    struct msghdr message = {.msg_iov = &room,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (size <= 0)
        return size;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof(int))) {
        int passed;
        memcpy(&passed, CMSG_DATA(header), sizeof passed);
        keep_descriptor(inbox, passed, inbox->received_bytes + (uint64_t)size);
    }
    inbox->end += (size_t)size;
    inbox->received_bytes += (uint64_t)size;
    return size;
}

ssize_t inbox_receive_data(struct inbox *inbox, int fd, char *place, uint64_t size_bytes)
{
    ssize_t size = place ? recv(fd, place, MIN(size_bytes, DATA_BYTES_PER_READ), 0)
                         : recv(fd, inbox->bytes, MIN(size_bytes, inbox->capacity), 0);
    inbox->received_bytes += (uint64_t)MAX(size, 0);
    return size;
}

static uint64_t position(const struct inbox *inbox)
{
    return inbox->received_bytes - inbox_size(inbox);
}

void inbox_consume(struct inbox *inbox, size_t size_bytes)
{
    inbox->start += size_bytes;
    while (inbox->n_passed && inbox->passed[0].to <= position(inbox))
        close(pop_descriptor(inbox));
}

void inbox_shrink(struct inbox *inbox)
{
    if (inbox->capacity <= USUAL_BYTES || inbox_size(inbox))
        return;
    free_bytes(inbox);
    inbox->start = inbox->end = 0;
}

int inbox_take_descriptor(struct inbox *inbox)
{
    bool has_one = inbox->n_passed && inbox->passed[0].from <= position(inbox);
    return has_one ? pop_descriptor(inbox) : -1;
}
