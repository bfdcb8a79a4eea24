/*
 * branching FUNCTIONS DEPTH ROUNDS [waits]: a recursion that takes a random path through up to 64 functions,
 * so that no two rounds have the same stack. Each round ends in one page fault of its own. Prints for each
 * function the rounds that had it on their stack. With `waits`, each round also sleeps.
 */
#include <stdbool.h>
#include <sys/mman.h>

#include "workload.h"

enum {
    FUNCTIONS_MAX = 64,
    STACK_BYTES = 256 << 10,
    PAGE_BYTES = 4096,
    PLAIN_DEPTH = 1000,
    PLAIN_ROUNDS = 50,
    RARE_ONE_IN = 5, /* rounds */
};

static unsigned function_count;
static bool waits;
static char *page;
static uint64_t random_state = 88172645463325252;
static uint64_t on_stack; /* a bit for each function */
static int rare_depth;    /* where this round passes through `rare`; 0 for nowhere */
static long rounds_with[FUNCTIONS_MAX];

static inline uint64_t next_random(void)
{
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    random_state ^= random_state << 17;
    return random_state >> 8;
}

static FRAME void fault(void)
{
    *(volatile char *)page = 1;
}

static FRAME void bottom(void)
{
    fault();
    CHECK(madvise(page, 1, MADV_DONTNEED) == 0);
    if (waits)
        usleep(1);
}

static void (*steps[FUNCTIONS_MAX])(int);

static inline __attribute__((always_inline)) void inlined(int depth)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): main has checked it. */
    steps[next_random() % function_count](depth - 1);
}

static FRAME void rare(int depth)
{
    inlined(depth);
}

#define STEP(high, low)                           \
    static FRAME void step_##high##low(int depth) \
    {                                             \
        on_stack |= UINT64_C(1) << 0##high##low;  \
        if (depth == 0)                           \
            bottom();                             \
        else if (depth == rare_depth)             \
            rare(depth);                          \
        else                                      \
            inlined(depth);                       \
    }
#define LISTED(high, low) step_##high##low,
#define EIGHT(what, high)                                                                             \
    what(high, 0) what(high, 1) what(high, 2) what(high, 3) what(high, 4) what(high, 5) what(high, 6) \
        what(high, 7)
#define ALL(what)  \
    EIGHT(what, 0) \
    EIGHT(what, 1) EIGHT(what, 2) EIGHT(what, 3) EIGHT(what, 4) EIGHT(what, 5) EIGHT(what, 6) EIGHT(what, 7)

ALL(STEP)
static void (*steps[FUNCTIONS_MAX])(int) = {ALL(LISTED)};

static FRAME void early(int depth)
{
    step_00(depth);
}

static FRAME void late(int depth)
{
    step_00(depth);
}

static FRAME void plain(int depth)
{
    if (depth > 1)
        plain(depth - 1);
    else
        bottom();
}

/* So that the rounds have no page faults but their own. */
static FRAME void map_everything(void)
{
    volatile char stack[STACK_BYTES];
    for (size_t at = 0; at < sizeof stack; at += PAGE_BYTES)
        stack[at] = 0;
    CHECK(mlockall(MCL_CURRENT) == 0);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: branching FUNCTIONS DEPTH ROUNDS [waits]");
    function_count = (unsigned)strtoul(argv[1], NULL, 10);
    int depth = (int)strtol(argv[2], NULL, 10);
    long rounds = strtol(argv[3], NULL, 10);
    waits = argc > 4;
    CHECK(function_count >= 1 && function_count <= FUNCTIONS_MAX && depth > 1);
    map_everything();
    page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    /* Two runs take different paths. */
    random_state += (uint64_t)getpid() << 32;

    long rare_rounds = 0;
    for (long round = 0; round < rounds; round++) {
        on_stack = 0;
        rare_depth = round % RARE_ONE_IN ? 0 : 1 + (int)(next_random() % (unsigned)depth);
        rare_rounds += rare_depth != 0;
        (round < rounds / 4 ? early : late)(depth);
        for (unsigned function = 0; function < function_count; function++)
            rounds_with[function] += (long)(on_stack >> function & 1);
    }
    for (int round = 0; round < PLAIN_ROUNDS; round++)
        plain(PLAIN_DEPTH);

    printf("rounds early=%ld late=%ld rare=%ld inlined=%ld plain=%d bottom=%ld", rounds / 4,
           rounds - rounds / 4, rare_rounds, rounds, PLAIN_ROUNDS, rounds + PLAIN_ROUNDS);
    for (unsigned function = 0; function < function_count; function++)
        printf(" step_%02o=%ld", function, rounds_with[function]);
    printf("\n");
    return 0;
}
