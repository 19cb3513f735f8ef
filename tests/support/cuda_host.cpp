// Runs a CUDA grid on one host thread, and stops at the first thing that a card leaves undefined.
//
// Blocks run one after another. Each thread of a block is a fibre, which runs until it ends or has
// to wait, at a barrier or a shuffle. Kernels are compiled with -fsanitize=thread,undefined but
// linked to this file in place of the sanitizers' libraries, so every load and store comes here.

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

struct uint3 { unsigned x, y, z; };

// Who last wrote and read an element, and when. An epoch ends at each barrier and with each block.
struct History { unsigned writer, written, reader, read; };

struct Region {
    uintptr_t start, bytes, itemsize;
    long writable;
    History *history;
};

namespace {

constexpr int MAX_THREADS = 1024, STACK_BYTES = 1 << 16;
constexpr unsigned SEVERAL = -1, ATOMICALLY = -2;  // in place of a thread's number

enum State { READY, AT_BARRIER, AT_SHUFFLE, ENDED };

struct Thread {
    jmp_buf context;  // swapcontext would make a system call at every switch
    bool started;
    State state;
    unsigned mask;
    int source;
    uint64_t offered, received;
} threads[MAX_THREADS];

alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
jmp_buf scheduler, launcher;
char message[256];

uint3 indices[4];  // threadIdx, blockIdx, blockDim, gridDim
void (*call)(void (*)(), void **), (*kernel)(), **arguments;
Region *regions, shared;
int region_count, current;
unsigned me, epoch, block_began;

// Threads may race to store the same value, as in an error flag. A hook runs before its store, so
// the old value is kept, and compared at the next chance.
struct { const void *address; size_t bytes; char before[64]; } rewritten;

[[noreturn]] void fail(const char *what) {
    const uint3 &t = indices[0], &b = indices[1];
    snprintf(message, sizeof message, "%s, in thread (%u, %u, %u) of block (%u, %u, %u)", what,
             t.x, t.y, t.z, b.x, b.y, b.z);
    _longjmp(launcher, 1);
}

void check_rewritten() {
    if (rewritten.bytes && memcmp(rewritten.address, rewritten.before, rewritten.bytes))
        fail("race: two threads store different values in one place");
    rewritten.bytes = 0;
}

void wait(State state) {
    check_rewritten();
    threads[current].state = state;
    if (!_setjmp(threads[current].context)) _longjmp(scheduler, 1);
}

void live() {
    for (;;) {
        call(kernel, arguments);
        wait(ENDED);
    }
}

uint3 unravel(uint64_t n, uint3 size) {
    return {unsigned(n % size.x), unsigned(n / size.x % size.y), unsigned(n / size.x / size.y)};
}

void resume(int number) {
    current = number;
    indices[0] = unravel(number, indices[2]);
    if (_setjmp(scheduler)) return;
    if (threads[current].started) _longjmp(threads[current].context, 1);
    threads[current].started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[current], 0, STACK_BYTES};
    makecontext(&context, live, 0);
    setcontext(&context);
}

// Completes the shuffle that this thread waits at, if every lane of its mask has arrived.
bool exchange(int number, int size) {
    Thread *warp = threads + number / 32 * 32;
    unsigned mask = threads[number].mask, present = 0;
    for (int lane = 0; lane < 32 && warp + lane < threads + size; lane++) {
        if (!(mask >> lane & 1) || warp[lane].state == ENDED) continue;
        if (warp[lane].state != AT_SHUFFLE || warp[lane].mask != mask) return false;
        present |= 1u << lane;
    }
    for (int lane = 0; lane < 32; lane++) {
        if (!(present >> lane & 1)) continue;
        if (!(present >> warp[lane].source & 1)) fail("a shuffle reads a lane that takes no part");
        warp[lane].received = warp[warp[lane].source].offered;
        warp[lane].state = READY;
    }
    return true;
}

void run_block(unsigned first, int size) {
    block_began = ++epoch;
    for (int t = 0; t < size; t++) threads[t].state = READY;
    for (;;) {
        int count[ENDED + 1] = {};
        bool exchanged = false;
        for (int t = 0; t < size; t++) {
            me = first + t;
            if (threads[t].state == READY) resume(t);
            count[threads[t].state]++;
        }
        for (int t = 0; t < size; t++)
            if (threads[t].state == AT_SHUFFLE) exchanged |= exchange(t, size);
        if (exchanged) continue;
        if (count[ENDED] == size) return;
        if (count[AT_BARRIER] < size) fail("some threads never reach a barrier or a shuffle");
        epoch++;
        for (int t = 0; t < size; t++) threads[t].state = READY;
    }
}

void record(Region &region, uintptr_t address, size_t bytes, bool writes, unsigned who) {
    bool is_shared = &region == &shared;
    auto races = [&](unsigned other, unsigned when) {
        return when && other != who && (when == epoch || (when < block_began && !is_shared));
    };
    History *history = region.history + (address - region.start) / region.itemsize;
    for (size_t done = 0; done < bytes; done += region.itemsize, history++) {
        bool after_store = races(history->writer, history->written);
        bool after_load = races(history->reader, history->read);
        if (writes) {
            if (after_load) fail("race: a store to what another thread loads");
            if (after_store) {
                rewritten = {(void *)address, bytes < 64 ? bytes : 64};
                memcpy(rewritten.before, rewritten.address, rewritten.bytes);
            }
            history->writer = who, history->written = epoch;
            continue;
        }
        if (after_store) fail("race: a load of what another thread stores");
        if (is_shared && history->written < block_began) fail("a load of unwritten shared memory");
        history->reader = after_load ? SEVERAL : who;
        if (!after_load) history->read = epoch;
    }
}

bool holds(const Region &region, uintptr_t address, size_t bytes) {
    return address >= region.start && address + bytes <= region.start + region.bytes;
}

void access(void *pointer, size_t bytes, bool writes, unsigned who) {
    uintptr_t address = uintptr_t(pointer);
    check_rewritten();
    if (address - uintptr_t(stacks[current]) < STACK_BYTES) return;
    if (holds(shared, address, bytes)) return record(shared, address, bytes, writes, who);
    for (Region *region = regions; region < regions + region_count; region++) {
        if (!holds(*region, address, bytes)) continue;
        if (region->writable) return record(*region, address, bytes, writes, who);
        if (writes) fail("a store through a pointer to const");
        return;
    }
    fail(writes ? "a store out of bounds" : "a load out of bounds");
}

size_t history_bytes(const Region &region) {
    return (1 + region.writable * region.bytes / region.itemsize) * sizeof(History);
}

// Only the pages that are touched take memory, so a few blocks can run on an enormous array.
void remember(Region &region) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *pages = mmap(nullptr, history_bytes(region), PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED) perror("mmap"), abort();
    region.history = (History *)pages;
}

void forget(Region &region) { munmap(region.history, history_bytes(region)); }

}  // namespace

extern "C" {

const uint3 *shim_indices = indices;

// Returns null, or what went wrong. `buffers` has the writable ones first, in case of overlap.
const char *shim_launch(decltype(call) caller, void (*function)(), void **values, uint3 grid,
                        uint3 block, unsigned first_block, Region *buffers, int count,
                        uintptr_t *statics) {
    call = caller, kernel = function, arguments = values, regions = buffers, region_count = count;
    indices[2] = block, indices[3] = grid;
    shared = {statics[0], statics[1] - statics[0], 1, true};
    epoch = rewritten.bytes = message[0] = 0;
    remember(shared);
    for (int i = 0; i < count; i++) remember(regions[i]);
    int size = block.x * block.y * block.z;
    if (!_setjmp(launcher)) {
        for (uint64_t b = first_block; b < uint64_t(grid.x) * grid.y * grid.z; b++) {
            indices[1] = unravel(b, grid);
            run_block(b * size, size);
        }
    } else {
        for (Thread &thread : threads) thread.started = false;
    }
    forget(shared);
    for (int i = 0; i < region_count; i++) forget(regions[i]);
    return message[0] ? message : nullptr;
}

void __syncthreads() { wait(AT_BARRIER); }
int shim_lane() { return current % 32; }
void shim_atomic(void *address, size_t bytes) { access(address, bytes, true, ATOMICALLY); }

uint64_t shim_shuffle(unsigned mask, uint64_t bits, int source) {
    Thread &thread = threads[current];
    if (!(mask >> shim_lane() & 1)) fail("a shuffle's mask lacks the calling lane");
    thread.mask = mask, thread.offered = bits, thread.source = source;
    wait(AT_SHUFFLE);
    return thread.received;
}

#define HOOKS(n) \
    void __tsan_read##n(void *address) { access(address, n, false, me); } \
    void __tsan_write##n(void *address) { access(address, n, true, me); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void *address, size_t bytes) { access(address, bytes, false, me); }
void __tsan_write_range(void *address, size_t bytes) { access(address, bytes, true, me); }
void __tsan_init() {}

#define UNDEFINED(name, what) void __ubsan_handle_##name() { fail(what); }
UNDEFINED(type_mismatch_v1, "a misaligned access")
UNDEFINED(out_of_bounds, "an index out of bounds")
UNDEFINED(add_overflow, "signed overflow")
UNDEFINED(sub_overflow, "signed overflow")
UNDEFINED(mul_overflow, "signed overflow")
UNDEFINED(negate_overflow, "signed overflow")
UNDEFINED(divrem_overflow, "an integer division by zero, or of the lowest value by -1")
UNDEFINED(shift_out_of_bounds, "a shift out of range")

}
