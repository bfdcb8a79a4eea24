/* Floating-point exceptions, which reach the journal as calls without a duration. */
#include "record/skeleton.h"

#include "base/message.h"
#include "features/fpe/feature.h"
#include "fpe_kinds.h"
#include "journal/functions.h"
#include "record/option_group.h"
#include "record/source.h"

static const char *const kind_names[FPE_KINDS] = {
    [FPE_KIND_INVALID] = "invalid operation", [FPE_KIND_DENORMAL] = "denormal operand",
    [FPE_KIND_DIVISION] = "division by zero", [FPE_KIND_OVERFLOW] = "overflow",
    [FPE_KIND_UNDERFLOW] = "underflow",       [FPE_KIND_INEXACT] = "inexact",
    [FPE_KIND_INTEGER] = "integer division",  [FPE_KIND_OTHER] = "other",
};

static bool is_wanted(const struct record_config *config)
{
    return config_has_switch(config, &fpe_options);
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    struct tracer_bpf *bpf = setup->bpf;
    bpf_program__set_autoload(bpf->progs.fpe_trapped, true);
#ifdef __x86_64__
    struct bpf_program *programs[] = {bpf->progs.fpe_switched, bpf->progs.fpe_saved, bpf->progs.fpe_copied,
                                      bpf->progs.fpe_inherited, bpf->progs.fpe_executed};
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        bpf_program__set_autoload(programs[i], true);
    bpf_map__set_max_entries(bpf->maps.fpe_flags, TID_LIMIT * sizeof(uint16_t) / PAGE_BYTES);
#else
    message_warning(
        "--fpe: on arm64 only exceptions that trap are recorded, and most of its CPUs never trap.");
#endif
    return NULL;
}

static void describe(G_GNUC_UNUSED void *state, struct journal_stream *session)
{
    for (uint32_t kind = 0; kind < FPE_KINDS; kind++) {
        g_autofree char *trapped = g_strconcat(FPE_PREFIX, kind_names[kind], "]", NULL);
        g_autofree char *masked = g_strconcat(FPE_PREFIX, kind_names[kind], FPE_APPROXIMATE "]", NULL);
        journal_append_function(session, FIRST_TRAPPED_FPE + kind, FUNCTION_INSTANT, trapped, FPE_GROUP);
        if (kind < FPE_FLAGS)
            journal_append_function(session, FIRST_MASKED_FPE + kind, FUNCTION_INSTANT, masked, FPE_GROUP);
    }
}

const struct source fpe_source = {.is_wanted = is_wanted, .create = create, .describe = describe};
