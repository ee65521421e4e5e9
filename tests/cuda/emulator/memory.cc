/* Device and pinned memory, and copies. All devices share one range of addresses. */
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>

#include "tests/cuda/emulator/runtime.h"

/* The linker's bounds of this program's or module's zeroed data. */
extern "C" char __bss_start[], _end[];

namespace emulator
{
namespace
{

constexpr size_t RANGE_BYTES = size_t{64} << 30, PAGE_BYTES = 4096;

struct Allocation {
    size_t bytes;
    int device;
};
using Allocations = std::map<const char *, Allocation>;

auto &on_device = immortal<Allocations>();
auto &pinned = immortal<Allocations>();
size_t range_used_bytes;
int open_accesses;

char *device_range()
{
    static void *const start =
        mmap(nullptr, RANGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(start != MAP_FAILED, "cannot reserve addresses for the device");
    return (char *)start;
}

void protect_range()
{
    require(!mprotect(device_range(), range_used_bytes,
                      open_accesses ? PROT_READ | PROT_WRITE : PROT_NONE),
            "mprotect failed");
}

/* Whole pages, of which the last is a red zone. */
size_t span_of(size_t bytes)
{
    return (bytes + 2 * PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

const Allocation *find(const Allocations &allocations, const void *start, size_t bytes)
{
    auto after = allocations.upper_bound((const char *)start);
    if (after == allocations.begin())
        return nullptr;
    const auto &[base, allocation] = *--after;
    return (const char *)start - base + bytes <= allocation.bytes ? &allocation : nullptr;
}

size_t free_bytes()
{
    size_t used = 0;
    for (const auto &[base, allocation] : on_device)
        used += allocation.device == current_device ? allocation.bytes : 0;
    return used < settings().memory_bytes ? settings().memory_bytes - used : 0;
}

char *first_gap(size_t span)
{
    const char *gap = device_range() + PAGE_BYTES;
    for (const auto &[base, allocation] : on_device) {
        if (gap + span <= base)
            break;
        gap = base + span_of(allocation.bytes);
    }
    return (char *)gap;
}

cudaError_t allocate_on_device(void **pointer, size_t bytes)
{
    if (allocation_fails() || bytes > free_bytes())
        return cudaErrorMemoryAllocation;
    size_t span = span_of(bytes);
    char *start = first_gap(span);
    size_t end = start + span - device_range();
    if (end > RANGE_BYTES)
        return cudaErrorMemoryAllocation;
    range_used_bytes = std::max(range_used_bytes, end);

    DeviceAccess access;
    protect_range();
    ASAN_UNPOISON_MEMORY_REGION(start, span);
    *pointer = memset(start, POISON, span);
    ASAN_POISON_MEMORY_REGION(start - PAGE_BYTES, PAGE_BYTES);
    ASAN_POISON_MEMORY_REGION(start + bytes, span - bytes);
    on_device[start] = {bytes, current_device};
    tally.live_allocations++;
    return cudaSuccess;
}

void check_copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind)
{
    require(find(kind == cudaMemcpyDeviceToHost ? pinned : on_device, to, bytes) &&
                find(kind == cudaMemcpyHostToDevice ? pinned : on_device, from, bytes),
            "a copy reaches outside pinned or device memory");
}

} // namespace

DeviceAccess::DeviceAccess()
{
    if (open_accesses++ == 0)
        protect_range();
}

DeviceAccess::~DeviceAccess()
{
    if (--open_accesses == 0)
        protect_range();
}

int device_holding(const void *start, size_t bytes)
{
    const Allocation *allocation = find(on_device, start, bytes);
    return allocation ? allocation->device : -1;
}

bool is_static_data(const void *address)
{
    return (uintptr_t)address >= (uintptr_t)__bss_start && (uintptr_t)address < (uintptr_t)_end;
}

} // namespace emulator

using namespace emulator;

cudaError_t cudaMalloc(void **pointer, size_t bytes)
{
    return api_call([=] {
        *pointer = nullptr;
        cudaError_t error = check_not_capturing();
        return error || bytes == 0 ? error : allocate_on_device(pointer, bytes);
    });
}

/* Unlike the real one this waits for nothing, so that queued work which needs the memory shows. */
cudaError_t cudaFree(void *pointer)
{
    return api_call([=] {
        if (cudaError_t error = check_not_capturing(); error || !pointer)
            return error;
        auto found = on_device.find((char *)pointer);
        require(found != on_device.end(), "cudaFree of what cudaMalloc did not give");
        madvise(pointer, span_of(found->second.bytes), MADV_DONTNEED);
        ASAN_POISON_MEMORY_REGION(pointer, found->second.bytes);
        on_device.erase(found);
        tally.live_allocations--;
        return cudaSuccess;
    });
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned)
{
    return api_call([=] {
        if (cudaError_t error = check_not_capturing())
            return error;
        if (allocation_fails() || posix_memalign(pointer, 256, bytes))
            return cudaErrorMemoryAllocation;
        pinned[(char *)memset(*pointer, POISON, bytes)] = {bytes, current_device};
        tally.live_allocations++;
        return cudaSuccess;
    });
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes)
{
    return cudaHostAlloc(pointer, bytes, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void *pointer)
{
    return api_call([=] {
        if (cudaError_t error = check_not_capturing(); error || !pointer)
            return error;
        require(pinned.erase((char *)pointer), "cudaFreeHost of memory that is not pinned");
        free(pointer);
        tally.live_allocations--;
        return cudaSuccess;
    });
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    return api_call([=] {
        *free = free_bytes();
        *total = settings().memory_bytes;
        return cudaSuccess;
    });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    return api_call([=] {
        if (bytes == 0)
            return cudaSuccess;
        check_copy(to, from, bytes, kind);
        return submit(stream, [=] {
            check_copy(to, from, bytes, kind);
            memcpy(to, from, bytes);
            if (kind == cudaMemcpyDeviceToHost && download_is_damaged())
                memset(to, 0x42, bytes);
        });
    });
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream)
{
    return api_call([=] {
        if (bytes == 0)
            return cudaSuccess;
        return submit(stream, [=] {
            require(find(on_device, to, bytes), "a memset reaches outside device memory");
            memset(to, value, bytes);
        });
    });
}
