/* The probes of --mpi. */

#include "record/skeleton.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "features/mpi/abi.h"
#include "features/mpi/config.h"
#include "features/mpi/functions.h"
#include "features/mpi/libraries.h"
#include "record/probes/family.h"
#include "record/probes/plan_parts.h"
#include "record/probes/probed_file.h"

/* From the planner. */
struct facts {
    struct mpi_library library;
    uint64_t code_address; /* that a file offset of 0 would have */
};

static bool is_wanted(const struct record_config *config)
{
    return mpi_config(config)->is_probed;
}

static struct bpf_program *program(struct tracer_bpf *bpf)
{
    return bpf->progs.mpi_site_reached;
}

static bool selects(const char *symbol)
{
    return mpi_function_find(symbol, &(struct mpi_function){0});
}

/* Where MPI_Send is no alias of PMPI_Send, it leads there. Only that is probed, under the name that users
 * know. */
static void merge_profiling_names(struct probe_plan *plan)
{
    for (guint i = plan->probes->len; i-- > 0;) {
        guint function = g_array_index(plan->probes, struct planned_probe, i).cookie.subject;
        g_autofree char *inner =
            function < plan->names->len ? g_strconcat("P", plan->names->pdata[function], NULL) : NULL;
        if (inner && g_ptr_array_find_with_equal_func(plan->names, inner, g_str_equal, NULL))
            g_array_remove_index(plan->probes, i);
    }
    for (guint i = 0; i < plan->names->len; i++) {
        char *name = plan->names->pdata[i];
        if (name[0] == 'P')
            memmove(name, name + 1, strlen(name));
    }
}

static void examine(struct planning *planning)
{
    merge_profiling_names(planning->plan);
    struct facts facts = {.library = mpi_abi_read(&planning->image, &planning->symbols)};
    const GArray *segments = planning->image.segments;
    for (guint i = segments->len; i-- > 0;) {
        const GElf_Phdr *segment = &g_array_index(segments, GElf_Phdr, i);
        if (segment->p_flags & PF_X)
            facts.code_address = segment->p_vaddr - segment->p_offset;
    }
    g_array_append_vals(planning->plan->facts, &facts, sizeof facts);
}

/* The plan must have as many bytes of them. */
static struct facts facts_of(const struct probe_plan *plan)
{
    struct facts facts;
    memcpy(&facts, plan->facts->data, sizeof facts);
    return facts;
}

static bool accepts(const struct probe_plan *plan, G_GNUC_UNUSED const struct plan_request *request)
{
    if (plan->facts->len != sizeof(struct facts))
        return false;
    struct facts facts = facts_of(plan);
    return mpi_abi_is_valid(&facts.library);
}

static void adopt(const struct probe_context *shared, const struct probed_file *file)
{
    const struct probe_plan *plan = file->plan;
    struct facts facts = facts_of(plan);
    /* It is built from MPICH's code, and has other handles. */
    if (strstr(file->path, "/libmpi_abi"))
        facts.library = (struct mpi_library){0};
    if (facts.library.abi == ABI_UNKNOWN)
        probe_registry_add_notice(
            shared->registry,
            "%s is an unknown MPI library, as far as uprobes can read it: its calls are timed, without "
            "messages or arguments. A command that the recorder starts gets them through the preload "
            "library.",
            file->path);
    for (guint i = 0; i < plan->probes->len; i++) {
        const struct planned_probe *probe = &g_array_index(plan->probes, struct planned_probe, i);
        struct mpi_function function;
        if (!(probe->cookie.actions & SITE_ENTERS) ||
            !mpi_function_find(plan->names->pdata[probe->cookie.subject], &function))
            continue;
        function.entry = facts.code_address + probe->offset;
        function.library = facts.library;
        uint32_t number = file->first_function + probe->cookie.subject;
        if (bpf_map_update_elem(bpf_map__fd(shared->bpf->maps.mpi_functions), &number, &function, 0) != 0)
            probe_registry_add_notice(shared->registry, "calls in %s are missing: %s.", file->path,
                                      errno == E2BIG ? "too many MPI libraries are in use"
                                                     : g_strerror(errno));
    }
}

static bool is_essential(const char *name)
{
    struct mpi_function function;
    return mpi_function_find(name, &function) && function.action != ACTION_TIMED &&
           !(function.traits & TRAIT_POLLS);
}

const struct probe_family mpi_family = {
    .option = "--mpi",
    .kind = FUNCTION_MPI,
    .if_absent = "--mpi: no recorded process mapped an MPI library.",
    .step_if_absent = "if it has an unusual name or is linked statically, give it with --mpi-library",
    .is_wanted = is_wanted,
    .program = program,
    .find_files = mpi_libraries_find,
    .names_file = mpi_is_library_name,
    .selects = selects,
    .accepts = accepts,
    .examine = examine,
    .adopt = adopt,
    .is_essential = is_essential,
};
