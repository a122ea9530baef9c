// Runs a launch on the CPU. Each thread is a fiber, and the order of everything is shuffled.
//
// A few blocks are resident at a time, and take turns, so one can wait for another.
#pragma once
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <utility>

#include "hooks.h"
#include "memory.h"

constexpr unsigned WARP = 32, THREADS_MOST = 1024, RESIDENT_BLOCKS = 3;
constexpr size_t STACK_BYTES = 64 << 10;

// For other blocks: the first of their epochs whose accesses are not known to be over.
struct Clock : std::map<uint32_t, uint32_t> {
  void learn(const Clock& other) {
    for (auto [block, epoch] : other) (*this)[block] = std::max((*this)[block], epoch);
  }
};

enum class State { READY, AT_BARRIER, AT_EXCHANGE, POLLING, DONE };

struct Thread {
  jmp_buf resume;
  char* stack = nullptr;
  unsigned index;
  State state;
  int line;        // where it waits
  uint64_t offer;  // to its warp, or its flag at a barrier
  Clock polled;    // what its next fence acquires
  Clock fenced;    // what its atomics release
};

struct Block {
  Thread threads[THREADS_MOST];
  uint64_t exchanged[THREADS_MOST];
  bool resident = false, any_flag;
  uint32_t number, epoch;
  Dim3 index;
  void* shared_memory;
  Clock known, known_after_barrier;
};

class Launch {
 public:
  static inline Launch* current;
  static inline std::mt19937 random;

  Launch(void (*kernel)(void**), void** arguments, Dim3 grid, unsigned threads, size_t shared_bytes)
      : kernel(kernel), arguments(arguments), grid(grid), threads(threads),
        shared_bytes(shared_bytes) {}

  const uint32_t first_block = blocks_started + 1;
  std::map<const void*, Clock> released;  // by the atomics on each address
  Block* block = nullptr;                 // the one that is running,
  Thread* thread = nullptr;               // and its thread
  std::string fault;

  void run() {
    current = this;
    std::vector<unsigned> waiting = shuffled(grid.x * grid.y * grid.z);
    for (unsigned running = 0; fault.empty() && (running || !waiting.empty());) {
      block = &places[random() % RESIDENT_BLOCKS];
      if (block->resident) {
        running -= take_turn();
      } else if (!waiting.empty()) {
        start_block(waiting.back());
        waiting.pop_back();
        ++running;
      }
    }
    for (block = places; block < places + RESIDENT_BLOCKS; ++block)
      if (block->resident) end_block();
    if (!fault.empty())  // some fibers are stranded in the kernel
      for (unsigned i = 0; i < RESIDENT_BLOCKS; ++i)
        for (Thread& each : places[i].threads) free(std::exchange(each.stack, nullptr));
  }

  // From inside a thread: hands control back until the scheduler makes it ready again.
  void wait(State state, int line = 0, uint64_t offer = 0) {
    thread->state = state, thread->line = line, thread->offer = offer;
    if (!_setjmp(thread->resume)) _longjmp(scheduler, 1);
  }

  void report(const std::string& what) {
    if (!fault.empty()) return;
    fault = what + " (block " + std::to_string(block->index.x) + ", thread " +
            std::to_string(thread->index) + ")";
  }

 private:
  static constexpr unsigned IDLE_TURNS_MOST = 2000;
  static inline Block* places = new Block[RESIDENT_BLOCKS];
  static inline uint32_t blocks_started = 0;
  static inline jmp_buf scheduler;
  void (*kernel)(void**);
  void** arguments;
  Dim3 grid;
  unsigned threads, idle_turns = 0;
  size_t shared_bytes;

  static std::vector<unsigned> shuffled(unsigned count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    return order;
  }

  // A fiber outlives its launch: making one takes system calls, and `_longjmp` takes none.
  static void fiber() {
    for (;;) {
      current->wait(State::DONE);
      current->kernel(current->arguments);
    }
  }

  __attribute__((noinline)) void create_fiber() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = thread->stack = static_cast<char*>(malloc(STACK_BYTES));
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, fiber, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
  }

  __attribute__((noinline)) void resume() {
    if (!_setjmp(scheduler)) _longjmp(thread->resume, 1);
  }

  void start_block(unsigned index) {
    block->resident = true, block->number = ++blocks_started, block->epoch = 0;
    block->index = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
    block->shared_memory = heap.allocate(shared_bytes, "shared");
    block->known = block->known_after_barrier = {};
    for (unsigned i = 0; i < threads; ++i) {
      thread = &block->threads[i];
      if (!thread->stack) create_fiber();
      thread->index = i, thread->state = State::READY, thread->polled = thread->fenced = {};
    }
  }

  void end_block() {
    heap.release(block->shared_memory);
    block->resident = false;
  }

  // Runs the block up to its next barrier, or until it polls. Says whether it has ended.
  bool take_turn() {
    for (unsigned warp : shuffled((threads + WARP - 1) / WARP)) run_warp(warp * WARP);
    Thread *first = block->threads, *last = first + threads;
    if (std::any_of(first, last, [](Thread& t) { return t.state == State::POLLING; })) {
      if (++idle_turns > IDLE_TURNS_MOST) report("deadlock: every resident block is polling");
      return false;
    }
    idle_turns = 0;
    if (first->state == State::AT_EXCHANGE || !wait_together(first, last)) {
      report("divergent barrier or warp operation");
    } else if (first->state == State::DONE) {
      end_block();
      return true;
    }
    block->any_flag = std::any_of(first, last, [](Thread& t) { return t.offer; });
    block->known.learn(block->known_after_barrier);
    ++block->epoch;
    std::for_each(first, last, [](Thread& t) { t.state = State::READY; });
    return false;
  }

  void run_warp(unsigned start) {
    Thread* lanes = block->threads + start;
    unsigned count = std::min(WARP, threads - start);
    for (;;) {
      for (unsigned i = 0, scramble = random() % WARP; i < WARP && fault.empty(); ++i) {
        if ((i ^ scramble) >= count) continue;
        thread = lanes + (i ^ scramble);
        if (thread->state == State::READY || thread->state == State::POLLING) resume();
      }
      if (lanes->state != State::AT_EXCHANGE || !wait_together(lanes, lanes + count)) return;
      for (unsigned i = 0; i < count; ++i)
        block->exchanged[start + i] = lanes[i].offer, lanes[i].state = State::READY;
    }
  }

  static bool wait_together(Thread* first, Thread* last) {
    auto alike = [&](Thread& t) { return t.state == first->state && t.line == first->line; };
    return std::all_of(first, last, alike);
  }
};
