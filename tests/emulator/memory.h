// Device memory, with a record for each byte of who last wrote and read it.
#pragma once
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

// Blocks are numbered from 1 through all launches. An epoch is the time between two barriers.
struct Access {
  uint64_t block : 26, epoch : 26, thread : 10, atomic : 1, happened : 1;
};

struct History {
  Access write, read, other_read;  // the last read, and one that did not come before it
};

struct Allocation {
  char* start = nullptr;
  size_t size = 0;
  History* history = nullptr;
  const char* space = nullptr;  // "global" or "shared"
};

// Each allocation lies in the middle of a vast slot, so even a wild address names its buffer.
class Heap {
 public:
  void* allocate(size_t size, const char* space) {
    if (size > SLOT / 2 || (vacant.empty() && used == SLOTS)) return nullptr;
    size_t slot = vacant.empty() ? used++ : vacant.back();
    if (!vacant.empty()) vacant.pop_back();
    char* start = base + slot * SLOT + SLOT / 2;
    mprotect(start, size, PROT_READ | PROT_WRITE);
    memset(start, JUNK, size);
    slots[slot] = {start, size, static_cast<History*>(calloc(size, sizeof(History))), space};
    return start;
  }

  void release(void* start) {
    Allocation* allocation = find(start);
    if (!allocation) return;
    if (allocation->size > KEPT_MOST) madvise(start, allocation->size, MADV_DONTNEED);
    free(allocation->history);
    *allocation = {};
    vacant.push_back(allocation - slots);
  }

  Allocation* find(const void* address) {
    size_t slot = (uintptr_t(address) - uintptr_t(base)) / SLOT;
    return slot < SLOTS && slots[slot].start ? &slots[slot] : nullptr;
  }

  // A copy passes on which bytes have been written. All of the host's have.
  void copy(void* to, const void* from, size_t size) {
    memmove(to, from, size);
    History *target = history_at(to), *source = history_at(from);
    for (size_t i = 0; target && i < size; ++i)
      target[i].write.happened = !source || source[i].write.happened;
  }

 private:
  static constexpr size_t SLOT = size_t(1) << 30, SLOTS = 1 << 14, KEPT_MOST = 1 << 17;
  static constexpr int JUNK = 0xa5;

  History* history_at(const void* address) {
    Allocation* found = find(address);
    return found ? found->history + (static_cast<const char*>(address) - found->start) : nullptr;
  }

  char* base = static_cast<char*>(
      mmap(nullptr, SLOT * SLOTS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  Allocation slots[SLOTS];
  std::vector<size_t> vacant;
  size_t used = 0;
};

inline Heap& heap = *new Heap;  // never destroyed: TVM frees tensors as the process exits
