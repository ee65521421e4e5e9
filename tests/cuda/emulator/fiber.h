/* tests/cuda/emulator/fiber.h: a function with a stack of its own, which can pause. x86-64 only. */
#pragma once
#include <cstddef>

namespace emulator
{

class Fiber
{
  public:
    explicit Fiber(void (*entry)()); /* which never returns */
    void resume();                   /* returns when the fiber pauses */
    static void pause();

  private:
    static void start();

    void (*entry)();
    char *stack;
    void *stack_pointer;
};

} // namespace emulator
