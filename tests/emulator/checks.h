// Checks each load and store of a kernel, and gives it its intrinsics.
//
// Kernels are compiled with -fsanitize, but linked to the functions here instead of a sanitizer.
#pragma once
#include "threads.h"

enum Kind { READ = 1, WRITE = 2, ATOMIC = 4 };

inline void fail(const std::string& what) {
  Launch::current->report(what);
  Launch::current->wait(State::DONE);
}

// Only a barrier orders the threads of a block. Between blocks it takes a barrier, a fence and an
// atomic, and then a poll that sees it, a fence and a barrier.
inline bool races(const Launch& launch, Access earlier, Access now) {
  if (earlier.block < launch.first_block || (earlier.atomic && now.atomic)) return false;
  if (earlier.block == now.block) return earlier.epoch == now.epoch && earlier.thread != now.thread;
  auto known = launch.block->known.find(earlier.block);
  return known == launch.block->known.end() || known->second <= earlier.epoch;
}

inline void check(const void* address, size_t size, int kind) {
  Launch& launch = *Launch::current;
  if (uintptr_t(address) - uintptr_t(launch.thread->stack) < STACK_BYTES) return;
  Allocation* buffer = heap.find(address);
  if (!buffer) return fail("access outside device memory");
  ptrdiff_t offset = static_cast<const char*>(address) - buffer->start;
  auto fail_here = [&](const char* what) {
    fail(std::string(what) + (kind & WRITE ? " write" : " read") + " at byte " +
         std::to_string(offset) + " of " + std::to_string(buffer->size) + " in " + buffer->space +
         " memory");
  };
  if (offset < 0 || offset + size > buffer->size) return fail_here("out-of-bounds");
  if (offset % size) return fail_here("misaligned");

  Access now{launch.block->number, launch.block->epoch, launch.thread->index, kind >= ATOMIC, true};
  for (History* byte = buffer->history + offset; size--; ++byte) {
    if (races(launch, byte->write, now)) return fail_here("racing");
    if (kind & READ && !byte->write.happened) return fail_here("uninitialised");
    if (kind & WRITE) {
      if (races(launch, byte->read, now) || races(launch, byte->other_read, now))
        return fail_here("racing");
      byte->write = now;
    } else {
      if (races(launch, byte->read, now)) byte->other_read = byte->read;
      byte->read = now;
    }
  }
}

inline void observe(const void* address) {
  Launch& launch = *Launch::current;
  auto released = launch.released.find(address);
  if (released != launch.released.end()) launch.thread->polled.learn(released->second);
}

extern "C" {
Dim3 emulated_thread() { return {Launch::current->thread->index, 0, 0}; }
Dim3 emulated_block() { return Launch::current->block->index; }
void* emulated_shared_memory() { return Launch::current->block->shared_memory; }

bool emulated_barrier(int line, bool flag) {
  Launch::current->wait(State::AT_BARRIER, line, flag);
  return Launch::current->block->any_flag;
}

const uint64_t* emulated_exchange(int line, uint32_t mask, uint64_t offer) {
  Launch& launch = *Launch::current;
  if (~mask) fail("only whole warps are emulated");
  launch.wait(State::AT_EXCHANGE, line, offer);
  return launch.block->exchanged + launch.thread->index / WARP * WARP;
}

void emulated_atomic(void* address, size_t size) {
  Launch& launch = *Launch::current;
  check(address, size, READ | WRITE | ATOMIC);
  observe(address);
  if (!launch.thread->fenced.empty()) launch.released[address].learn(launch.thread->fenced);
}

void emulated_fence() {
  Block& block = *Launch::current->block;
  Thread& thread = *Launch::current->thread;
  block.known_after_barrier.learn(thread.polled);
  thread.fenced = block.known;
  thread.fenced[block.number] = block.epoch;
}

#define SANITIZE_ACCESSES(size)                                                \
  void __tsan_read##size(void* address) { check(address, size, READ); }        \
  void __tsan_write##size(void* address) { check(address, size, WRITE); }      \
  void __tsan_volatile_read##size(void* address) {                             \
    Launch::current->wait(State::POLLING);                                     \
    check(address, size, READ | ATOMIC);                                       \
    observe(address);                                                          \
  }
SANITIZE_ACCESSES(1)
SANITIZE_ACCESSES(2)
SANITIZE_ACCESSES(4)
SANITIZE_ACCESSES(8)
SANITIZE_ACCESSES(16)
void __tsan_init() {}

struct SourceLocation {
  const char* file;
  unsigned line;
};
#define SANITIZE_ARITHMETIC(fault)                        \
  void __ubsan_handle_##fault(SourceLocation* location) { \
    fail(#fault " on line " + std::to_string(location->line)); \
  }
SANITIZE_ARITHMETIC(add_overflow)
SANITIZE_ARITHMETIC(sub_overflow)
SANITIZE_ARITHMETIC(mul_overflow)
SANITIZE_ARITHMETIC(negate_overflow)
SANITIZE_ARITHMETIC(divrem_overflow)
SANITIZE_ARITHMETIC(float_cast_overflow)
SANITIZE_ARITHMETIC(shift_out_of_bounds)
SANITIZE_ARITHMETIC(out_of_bounds)
}
