/* Linked into a copy of the daemon, so that a test can fail its allocations, and its libraries'.
 *
 * The test connects to the Unix socket that $STARVER_SOCKET names, and sends numbers of 8 bytes.
 * Each n has the nth allocation from then on fail, or none if it is 0. The answer, one byte, says
 * whether the one before has failed. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unwind.h>

/* The loader allocates before the sanitizers are ready. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

/* Our definitions hide the allocator that would have served: a sanitizer's, or else libc's. */
#define DECLARE_HIDDEN(name, ...)                                                              \
    void *sanitizer_##name(__VA_ARGS__) __asm__("__interceptor_" #name) __attribute__((weak)); \
    void *libc_##name(__VA_ARGS__) __asm__("__libc_" #name)
#define HIDDEN(name) (sanitizer_##name ? sanitizer_##name : libc_##name)

DECLARE_HIDDEN(malloc, size_t);
DECLARE_HIDDEN(calloc, size_t, size_t);
DECLARE_HIDDEN(realloc, void *, size_t);
DECLARE_HIDDEN(memalign, size_t, size_t);

/* Counts down to the allocation that fails, and rests at 0 after it. */
enum { UNARMED = -1 };
static _Atomic int64_t n_left = UNARMED;

static bool is_in(const char *library, void *code)
{
    Dl_info place;
    return dladdr(code, &place) && strstr(place.dli_fname, library);
}

/* Two libraries that GnuTLS uses in a handshake survive no failure: GMP aborts by design, and
 * libtasn1 follows the null pointer. */
static _Unwind_Reason_Code look_at_caller(struct _Unwind_Context *frame, void *spared)
{
    void *code = (void *)_Unwind_GetIP(frame); /* NOLINT(performance-no-int-to-ptr): an address */
    *(bool *)spared |= is_in("/libgmp.", code) || is_in("/libtasn1.", code);
    return _URC_NO_REASON;
}

/* Not by backtrace(), which loads a library and so allocates. */
static bool is_spared(void)
{
    bool spared = false;
    _Unwind_Backtrace(look_at_caller, &spared);
    return spared;
}

UNCHECKED static bool must_fail(void)
{
    int64_t left = atomic_load(&n_left);
    while (left > 0 && !atomic_compare_exchange_weak(&n_left, &left, left - 1))
        continue;
    if (left != 1 || is_spared())
        return false;
    errno = ENOMEM;
    return true;
}

UNCHECKED void *malloc(size_t size)
{
    return must_fail() ? NULL : HIDDEN(malloc)(size);
}

UNCHECKED void *calloc(size_t nmemb, size_t size)
{
    return must_fail() ? NULL : HIDDEN(calloc)(nmemb, size);
}

/* libuv aborts if its table of descriptors cannot grow, and GnuTLS leaks if a buffer cannot. */
UNCHECKED void *realloc(void *ptr, size_t size)
{
    void *caller = __builtin_return_address(0);
    bool fails = size && must_fail() && !is_in("/libuv.", caller) && !is_in("/libgnutls.", caller);
    return fails ? NULL : HIDDEN(realloc)(ptr, size);
}

UNCHECKED int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = must_fail() ? NULL : HIDDEN(memalign)(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

static void *obey(void *listener)
{
    int fd = accept(*(int *)listener, NULL, NULL);
    for (int64_t n; recv(fd, &n, sizeof n, MSG_WAITALL) == sizeof n;) {
        bool has_failed = atomic_exchange(&n_left, n ? n : UNARMED) == 0;
        send(fd, &has_failed, 1, MSG_NOSIGNAL);
    }
    n_left = UNARMED;
    return NULL;
}

__attribute__((constructor)) static void start(void)
{
    static int listener;
    const char *path = getenv("STARVER_SOCKET");
    struct sockaddr_un place = {.sun_family = AF_UNIX};
    snprintf(place.sun_path, sizeof place.sun_path, "%s", path ? path : "");
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    pthread_t thread;
    if (!path || bind(listener, (struct sockaddr *)&place, sizeof place) != 0 ||
        listen(listener, 1) != 0 || pthread_create(&thread, NULL, obey, &listener) != 0)
        abort();
    pthread_detach(thread);
}
