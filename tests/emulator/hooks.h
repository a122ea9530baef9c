// What a kernel asks of the emulator. A `line` of the kernel's source tells call sites apart.
#pragma once
#include <stddef.h>
#include <stdint.h>

extern "C" {
struct Dim3 {
  unsigned x, y, z;
};
Dim3 emulated_thread();
Dim3 emulated_block();
void* emulated_shared_memory();
// Waits for the whole block, and says whether any thread raised its flag.
bool emulated_barrier(int line, bool flag);
// Waits for the whole warp, and returns what each lane offered.
const uint64_t* emulated_exchange(int line, uint32_t mask, uint64_t offer);
void emulated_atomic(void* address, size_t size);
void emulated_fence();
}
