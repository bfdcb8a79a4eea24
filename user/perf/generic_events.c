#include "perf/generic_events.h"

#include <string.h>

struct named_event {
    const char *name;
    const char *alias;
    enum perf_type_id type;
    unsigned config;
};

static const struct named_event named_events[] = {
    {"cpu-clock", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"task-clock", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    {"page-faults", "faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"minor-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    {"context-switches", "cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cgroup-switches", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CGROUP_SWITCHES},
    {"cpu-migrations", "migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"alignment-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
    {"emulation-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
    {"cycles", "cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"branches", "branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"bus-cycles", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
    {"ref-cycles", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"stalled-cycles-frontend", "idle-cycles-frontend", PERF_TYPE_HARDWARE,
     PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
    {"stalled-cycles-backend", "idle-cycles-backend", PERF_TYPE_HARDWARE,
     PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
};

/* A cache event is CACHE[-OPERATION][-RESULT]. Each row lists the spellings of one value of its part. */
enum {
    MOST_SPELLINGS = 5,
    OPERATION_SHIFT = 8,
    RESULT_SHIFT = 16,
};

static const char *const caches[PERF_COUNT_HW_CACHE_MAX][MOST_SPELLINGS] = {
    [PERF_COUNT_HW_CACHE_L1D] = {"L1-dcache", "l1-data", "l1-d", "l1d"},
    [PERF_COUNT_HW_CACHE_L1I] = {"L1-icache", "l1-instruction", "l1-i", "l1i"},
    [PERF_COUNT_HW_CACHE_LL] = {"LLC", "L2"},
    [PERF_COUNT_HW_CACHE_DTLB] = {"dTLB", "d-tlb", "data-tlb"},
    [PERF_COUNT_HW_CACHE_ITLB] = {"iTLB", "i-tlb", "instruction-tlb"},
    [PERF_COUNT_HW_CACHE_BPU] = {"branch", "bpu", "btb", "bpc"},
    [PERF_COUNT_HW_CACHE_NODE] = {"node"},
};

static const char *const operations[PERF_COUNT_HW_CACHE_OP_MAX][MOST_SPELLINGS] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = {"load", "loads", "read"},
    [PERF_COUNT_HW_CACHE_OP_WRITE] = {"store", "stores", "write"},
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = {"prefetch", "prefetches", "speculative-read", "speculative-load"},
};

static const char *const results[PERF_COUNT_HW_CACHE_RESULT_MAX][MOST_SPELLINGS] = {
    [PERF_COUNT_HW_CACHE_RESULT_ACCESS] = {"refs", "reference", "ops", "access"},
    [PERF_COUNT_HW_CACHE_RESULT_MISS] = {"misses", "miss"},
};

/* The row whose spelling starts *text, which then moves past it. -1 when there is none. */
static int take_part(const char **text, const char *const rows[][MOST_SPELLINGS], int row_count)
{
    for (int row = 0; row < row_count; row++) {
        for (const char *const *spelling = rows[row]; *spelling; spelling++) {
            size_t length = strlen(*spelling);
            if (g_ascii_strncasecmp(*text, *spelling, length) != 0)
                continue;
            const char *rest = *text + length;
            if (rest[0] == '\0' || (rest[0] == '-' && rest[1] != '\0')) {
                *text = rest[0] ? rest + 1 : rest;
                return row;
            }
        }
    }
    return -1;
}

static bool find_cache_event(const char *name, struct perf_event_attr *attr)
{
    int cache = take_part(&name, caches, PERF_COUNT_HW_CACHE_MAX);
    int operation = take_part(&name, operations, PERF_COUNT_HW_CACHE_OP_MAX);
    int result = take_part(&name, results, PERF_COUNT_HW_CACHE_RESULT_MAX);
    if (cache < 0 || *name)
        return false;
    attr->type = PERF_TYPE_HW_CACHE;
    attr->config = cache | MAX(operation, 0) << OPERATION_SHIFT | MAX(result, 0) << RESULT_SHIFT;
    return true;
}

bool generic_event_find(const char *name, struct perf_event_attr *attr)
{
    for (size_t i = 0; i < G_N_ELEMENTS(named_events); i++) {
        const struct named_event *known = &named_events[i];
        if (g_ascii_strcasecmp(name, known->name) == 0 ||
            (known->alias && g_ascii_strcasecmp(name, known->alias) == 0)) {
            attr->type = known->type;
            attr->config = known->config;
            return true;
        }
    }
    return find_cache_event(name, attr);
}

void generic_event_add_names(GPtrArray *names)
{
    for (size_t i = 0; i < G_N_ELEMENTS(named_events); i++)
        g_ptr_array_add(names, g_strdup(named_events[i].name));
    for (size_t cache = 0; cache < G_N_ELEMENTS(caches); cache++) {
        for (size_t operation = 0; operation < G_N_ELEMENTS(operations); operation++) {
            g_ptr_array_add(names, g_strdup_printf("%s-%s", caches[cache][0], operations[operation][1]));
            g_ptr_array_add(names,
                            g_strdup_printf("%s-%s-misses", caches[cache][0], operations[operation][0]));
        }
    }
}
