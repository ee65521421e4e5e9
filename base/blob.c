#include "base/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"

int blob_open(const char *path, uint64_t *size_bytes, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
    if (fd < 0) {
        error_set(err, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_IO, "cannot open: %m");
        return -1;
    }
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        error_set(err, ERROR_INVALID, "not a regular file");
        close(fd);
        return -1;
    }
    *size_bytes = (uint64_t)status.st_size;
    return fd;
}

bool blob_read_at(int fd, uint64_t offset, void *out, size_t size_bytes, struct error *err)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t got = pread(fd, (char *)out + done, size_bytes - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return error_set(err, ERROR_IO, "cannot read: %m");
        if (got == 0)
            return error_set(err, ERROR_IO, "the file ended %zu bytes early", size_bytes - done);
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static struct blob *read_all(int fd, size_t size, struct error *err)
{
    OWNED(blob) *blob = mem_filled(sizeof *blob + size + 1);
    if (!blob) {
        error_no_memory(err);
        return NULL;
    }
    blob->size = size;
    blob->bytes[size] = 0;
    return blob_read_at(fd, 0, blob->bytes, size, err) ? MOVE(blob) : NULL;
}

struct blob *blob_read(const char *path, struct error *err)
{
    uint64_t size;
    int fd = blob_open(path, &size, err);
    if (fd < 0)
        return NULL;
    struct blob *blob = read_all(fd, size, err);
    close(fd);
    return blob;
}

void blob_free(struct blob *blob)
{
    mem_free(blob);
}
