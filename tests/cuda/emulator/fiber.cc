#include "tests/cuda/emulator/fiber.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include "tests/cuda/emulator/runtime.h"

/* swapcontext would cost a system call for each switch. */
extern "C" void emulator_switch_stack(void **save, void *load);
asm(".pushsection .text\n"
    "emulator_switch_stack:\n"
    "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "  mov %rsp, (%rdi)\n"
    "  mov %rsi, %rsp\n"
    "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    /* A `ret` would be mispredicted every time. */
    "  pop %rax; jmp *%rax\n"
    ".popsection");

#ifndef __SANITIZE_ADDRESS__
#define __sanitizer_start_switch_fiber(fake, bottom, size) ((void)(fake), (void)(size))
#define __sanitizer_finish_switch_fiber(fake, bottom, size) ((void)(fake), (void)(bottom))
#endif

namespace emulator
{
namespace
{

constexpr size_t STACK_BYTES = 128 << 10, GUARD_BYTES = 4096;
constexpr int SAVED_REGISTERS = 6;

Fiber *running;
void *caller_stack_pointer;
const void *caller_stack;
size_t caller_stack_bytes;

} // namespace

Fiber::Fiber(void (*function)()) : entry(function)
{
    stack = (char *)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(stack != MAP_FAILED && !mprotect(stack, GUARD_BYTES, PROT_NONE), "no room for a stack");

    /* Staggered, or the tops of all stacks would compete for the same lines of the cache. */
    static size_t created;
    void **top = (void **)(stack + STACK_BYTES - created++ % 32 * 448);
    top[-2] = (void *)start;
    stack_pointer = top - 2 - SAVED_REGISTERS;
}

void Fiber::start()
{
    __sanitizer_finish_switch_fiber(nullptr, &caller_stack, &caller_stack_bytes);
    running->entry();
}

void Fiber::resume()
{
    void *fake_stack = nullptr;
    running = this;
    __sanitizer_start_switch_fiber(&fake_stack, stack, STACK_BYTES);
    emulator_switch_stack(&caller_stack_pointer, stack_pointer);
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void Fiber::pause()
{
    void *fake_stack = nullptr;
    __sanitizer_start_switch_fiber(&fake_stack, caller_stack, caller_stack_bytes);
    emulator_switch_stack(&running->stack_pointer, caller_stack_pointer);
    __sanitizer_finish_switch_fiber(fake_stack, &caller_stack, &caller_stack_bytes);
}

} // namespace emulator
