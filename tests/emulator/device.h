// The part of CUDA C++ that the kernels use. Each kernel is compiled with this in front of it.
#include <math.h>
#include <string.h>

#include <utility>

#include "hooks.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __restrict__
#define threadIdx emulated_thread()
#define blockIdx emulated_block()

// As on a GPU, a vector must be aligned to its size. Kernels only copy them.
#define VECTOR(name, bytes) typedef uint32_t name __attribute__((vector_size(bytes), may_alias));
VECTOR(uint2, 8) VECTOR(uint4, 16) VECTOR(int2, 8) VECTOR(int4, 16) VECTOR(float2, 8)
VECTOR(float4, 16) VECTOR(double2, 16) VECTOR(longlong2, 16) VECTOR(ulonglong2, 16)

// The emulator's own loads and stores, which are not the kernel's to answer for.
#define UNCHECKED __attribute__((no_sanitize("thread", "undefined"), noinline)) static

template <class T>
UNCHECKED T shuffle(int line, uint32_t mask, T value, int lane) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  memcpy(&value, emulated_exchange(line, mask, bits) + (lane & 31), sizeof value);
  return value;
}

UNCHECKED uint32_t ballot(int line, uint32_t mask, bool flag) {
  const uint64_t* flags = emulated_exchange(line, mask, flag);
  uint32_t bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= flags[lane] << lane;
  return bits;
}

#define __shfl_sync(...) shuffle(__LINE__, __VA_ARGS__)
#define __ballot_sync(...) ballot(__LINE__, __VA_ARGS__)
#define __syncthreads() emulated_barrier(__LINE__, false)
#define __syncthreads_or(flag) emulated_barrier(__LINE__, flag)
#define __threadfence emulated_fence

template <class T, class Operand>
UNCHECKED T atomicExch(T* address, Operand value) {
  emulated_atomic(address, sizeof(T));
  T before = *address;
  *address = value;
  return before;
}

template <class T, class Operand>
UNCHECKED T atomicAdd(T* address, Operand amount) {
  emulated_atomic(address, sizeof(T));
  T before = *address;
  *address += amount;
  return before;
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  uint64_t bytes = uint64_t(high) << 32 | low;
  uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> (selector >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return picked;
}
inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }
inline int __clz(uint32_t bits) { return bits ? __builtin_clz(bits) : 32; }
#define __expf expf

// As in CUDA, a number wins over a NaN.
template <class A, class B>
auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B>
auto max(A a, B b) { return b > a || a != a ? b : a; }

// Calls a kernel as the driver does, with a pointer to each argument.
template <class... Types, size_t... places>
UNCHECKED void unpack(void (*kernel)(Types...), void** arguments, std::index_sequence<places...>) {
  kernel(*static_cast<Types*>(arguments[places])...);
}

template <class... Types>
void unpack(void (*kernel)(Types...), void** arguments) {
  unpack(kernel, arguments, std::index_sequence_for<Types...>());
}
