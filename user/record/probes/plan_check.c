#include "record/probes/plan_check.h"

#include <limits.h>

#include "record/probes/family.h"
#include "symbols/unwind/registers.h"

enum {
    KNOWN_ACTIONS =
        SITE_ENTERS | SITE_MAY_CONTINUE | SITE_RETURNS | SITE_JUMPS_OUT | SITE_HOOKS_RETURN | SITE_IS_STEPPED,
    SCALE_MAX = 3,
};

static bool probe_is_valid(const struct planned_probe *probe, const struct probe_plan *plan,
                           const struct plan_request *request, uint64_t file_size)
{
    union site_cookie cookie = probe->cookie;
    /* The recorder fills these in. */
    if (cookie.generation || cookie.pid)
        return false;
    if (probe->offset >= file_size || (cookie.actions & ~KNOWN_ACTIONS))
        return false;
    if (cookie.actions & SITE_ENTERS)
        return cookie.subject < plan->function_count &&
               (request->allows_return_probes || !(cookie.actions & SITE_HOOKS_RETURN));
    return (cookie.subject < plan->function_count || cookie.subject == SHARED_EXIT) &&
           (cookie.actions & (SITE_RETURNS | SITE_JUMPS_OUT)) &&
           !(cookie.actions & (SITE_MAY_CONTINUE | SITE_HOOKS_RETURN));
}

static bool is_register(uint8_t word)
{
    return word < REGISTER_WORDS || word == NO_REGISTER;
}

static bool operand_is_valid(const struct marker_operand *operand)
{
    return is_register(operand->base) && is_register(operand->index) && operand->scale <= SCALE_MAX &&
           (operand->shift == 0 || operand->shift == CHAR_BIT) && operand->in_memory <= 1 &&
           operand->bytes <= WORD_BYTES && operand->is_signed <= 1 && !operand->unused;
}

bool plan_semaphore_is_valid(uint64_t offset, uint64_t file_size)
{
    return offset % sizeof(uint16_t) == 0 && offset <= UINT32_MAX && offset + sizeof(uint16_t) <= file_size;
}

static bool marker_is_valid(const struct planned_marker *marker, const struct probe_plan *plan,
                            uint64_t file_size)
{
    const struct marker_site *site = &marker->site;
    for (guint i = 0; i < MARKER_ARGUMENTS_MAX; i++)
        if (!operand_is_valid(&site->operands[i]))
            return false;
    return marker->offset < file_size && plan_semaphore_is_valid(marker->semaphore, file_size) &&
           site->function >= plan->function_count && site->function < plan->names->len &&
           site->count <= MARKER_ARGUMENTS_MAX;
}

/* Only the programs for the kinds that were asked for are loaded. */
static bool has_only_kinds_asked_for(const struct probe_plan *plan, const struct plan_request *request)
{
    guint marker_patterns = 0;
    for (guint i = 0; i < request->patterns->len; i++)
        marker_patterns +=
            ((const struct probe_pattern *)request->patterns->pdata[i])->kind == PATTERN_MARKER;
    return (marker_patterns || !plan->markers->len) &&
           (marker_patterns < request->patterns->len || !plan->function_count);
}

bool plan_is_valid(const struct probe_plan *plan, const struct plan_request *request, uint64_t file_size)
{
    if (plan->failures->len != request->patterns->len || plan->function_count > plan->names->len ||
        plan->names->len - plan->function_count > plan->markers->len ||
        !has_only_kinds_asked_for(plan, request))
        return false;
    for (guint i = 0; i < plan->probes->len; i++)
        if (!probe_is_valid(&g_array_index(plan->probes, struct planned_probe, i), plan, request, file_size))
            return false;
    for (guint i = 0; i < plan->markers->len; i++)
        if (!marker_is_valid(&g_array_index(plan->markers, struct planned_marker, i), plan, file_size))
            return false;
    const struct probe_family *family = pattern_family(request->patterns->pdata[0]);
    return family ? family->accepts(plan, request) : !plan->facts->len;
}
