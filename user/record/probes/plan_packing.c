#include "record/probes/plan_packing.h"

#include "record/probes/family.h"
#include "sandbox/packing.h"

GBytes *plan_request_pack(enum plan_task task, const struct plan_request *request)
{
    GByteArray *packed = g_byte_array_new();
    pack_number(packed, task);
    pack_text(packed, request->path);
    pack_number(packed, request->allows_return_probes);
    pack_number(packed, request->trusts_imports);
    pack_number(packed, request->dwarf);
    pack_number(packed, request->patterns->len);
    for (guint i = 0; i < request->patterns->len; i++) {
        const struct probe_pattern *pattern = request->patterns->pdata[i];
        pack_number(packed, pattern->kind);
        pack_text(packed, pattern->text);
        pack_text(packed, pattern->binary ? pattern->binary : "");
        pack_text(packed, pattern->glob);
    }
    return g_byte_array_free_to_bytes(packed);
}

enum plan_task plan_request_unpack(GBytes *bytes, struct plan_request *request, GPtrArray *patterns)
{
    struct unpacker unpacker = unpacker_of(bytes);
    enum plan_task task = unpack_number(&unpacker, TASK_LIST);
    request->path = unpack_text(&unpacker);
    request->allows_return_probes = unpack_number(&unpacker, true);
    request->trusts_imports = unpack_number(&unpacker, true);
    request->dwarf = unpack_number(&unpacker, DWARF_FULL);
    request->patterns = patterns;
    for (uint32_t count = unpack_number(&unpacker, UINT32_MAX); count; count--) {
        struct probe_pattern *pattern = g_new(struct probe_pattern, 1);
        pattern->kind = unpack_number(&unpacker, PATTERN_OF_FAMILY + PROBE_FAMILIES_MOST - 1);
        pattern->text = g_strdup(unpack_text(&unpacker));
        pattern->binary = g_strdup(unpack_text(&unpacker));
        pattern->glob = g_strdup(unpack_text(&unpacker));
        g_ptr_array_add(patterns, pattern);
    }
    return task;
}

GBytes *plan_pack(const struct probe_plan *plan, const char *refusal)
{
    GByteArray *packed = g_byte_array_new();
    pack_text(packed, refusal);
    pack_texts(packed, plan->names);
    pack_number(packed, plan->function_count);
    pack_array(packed, plan->probes);
    pack_array(packed, plan->markers);
    pack_array(packed, plan->facts);
    pack_texts(packed, plan->notices);
    pack_texts(packed, plan->failures);
    return g_byte_array_free_to_bytes(packed);
}

struct probe_plan *plan_unpack(GBytes *bytes, const struct plan_request *request, enum plan_task task,
                               const char **refusal)
{
    struct unpacker unpacker = unpacker_of(bytes);
    struct probe_plan *plan = plan_new();
    *refusal = unpack_text(&unpacker);
    unpack_texts(&unpacker, task == TASK_LIST ? PLAN_LINES_MAX : PLAN_FUNCTIONS_MAX + PROBED_FUNCTIONS_MAX,
                 plan->names);
    plan->function_count = unpack_number(&unpacker, PLAN_FUNCTIONS_MAX);
    unpack_array(&unpacker, PLAN_PROBES_MAX, plan->probes);
    unpack_array(&unpacker, PROBED_FUNCTIONS_MAX, plan->markers);
    unpack_array(&unpacker, PLAN_FACT_BYTES_MAX, plan->facts);
    unpack_texts(&unpacker, PLAN_NOTICES_MAX, plan->notices);
    unpack_texts(&unpacker, request->patterns->len, plan->failures);
    if (!unpacker_is_done(&unpacker))
        g_clear_pointer(&plan, plan_free);
    return plan;
}
