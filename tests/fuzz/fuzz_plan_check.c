/* Answers from a planner that was taken over. The first byte says what was asked. */
#include <string.h>

#include "fuzzer.h"
#include "openmp_records.h"
#include "plan_requests.h"
#include "record/probes/dynamic_info.h"
#include "record/probes/plan_check.h"
#include "sandbox/packing.h"
#include "symbols/unwind/registers.h"

enum {
    FILE_BYTES = 65536
};

/* What the recorder and its BPF programs rely on. Sanitizers watch the indexing. */
static void use_plan(const struct probe_plan *plan, const struct plan_request *request, unsigned kind)
{
    for (guint i = 0; i < request->patterns->len; i++)
        g_assert(i < plan->failures->len && strlen(plan->failures->pdata[i]) <= PACKED_TEXT_MAX);
    for (guint i = 0; i < plan->probes->len; i++) {
        struct planned_probe probe = g_array_index(plan->probes, struct planned_probe, i);
        bool enters = probe.cookie.actions & SITE_ENTERS;
        g_assert(probe.offset < FILE_BYTES && !probe.cookie.pid && kind != ASKS_FOR_MARKERS);
        g_assert(!(probe.cookie.actions & SITE_HOOKS_RETURN) || request->allows_return_probes);
        if (enters || probe.cookie.subject != SHARED_EXIT)
            g_assert(probe.cookie.subject < plan->names->len && plan->names->pdata[probe.cookie.subject]);
        if (enters && kind == ASKS_FOR_OPENMP)
            g_assert(probe.cookie.condition && probe.cookie.condition < OPENMP_WORKER_CALLS + REGISTER_WORDS);
    }
    for (guint i = 0; i < plan->markers->len; i++) {
        const struct planned_marker *marker = &g_array_index(plan->markers, struct planned_marker, i);
        g_assert(marker->offset < FILE_BYTES && marker->semaphore < FILE_BYTES - 1 && kind < ASKS_FOR_MPI);
        g_assert(marker->site.function < plan->names->len);
        for (guint j = 0; j < marker->site.count; j++)
            g_assert(marker->site.operands[j].bytes <= WORD_BYTES);
    }
    g_assert((kind == ASKS_FOR_MPI) == (plan->facts->len > 0));
    g_assert(kind != ASKS_FOR_REGION_NAMES || plan->names->len == request->patterns->len);
}

static void check_plan(GBytes *answer, unsigned kind)
{
    g_autoptr(GPtrArray) patterns = g_ptr_array_new();
    struct plan_request request = request_of_kind(kind, -1, patterns);
    const char *refusal = NULL;
    struct probe_plan *plan = plan_unpack(answer, &request, TASK_PLAN, &refusal);
    if (!plan)
        return;
    g_assert(strlen(refusal) <= PACKED_TEXT_MAX);
    if (plan_is_valid(plan, &request, FILE_BYTES))
        use_plan(plan, &request, kind);
    /* Only one sequence of bytes stands for a plan. */
    g_autoptr(GBytes) again = plan_pack(plan, refusal);
    g_assert(g_bytes_equal(again, answer));
    plan_free(plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    g_autoptr(GBytes) answer = g_bytes_new(data + 1, size - 1);
    struct dynamic_info *info = NULL;
    if (data[0] < REQUEST_KINDS)
        check_plan(answer, data[0]);
    else if (dynamic_info_unpack(answer, &info) && info)
        dynamic_info_free(info);
    return 0;
}
