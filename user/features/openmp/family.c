/* Which files --openmp probes, and which of their probes stand behind a region's calls. */
#include "record/skeleton.h"

#include "features/openmp/constructs.h"
#include "features/openmp/feature.h"
#include "features/openmp/planner.h"
#include "format/openmp_names.h"
#include "record/option_group.h"
#include "record/probes/libraries.h"
#include "record/probes/probed_file.h"
#include "symbols/unwind/registers.h"

static bool is_wanted(const struct record_config *config)
{
    return config_has_switch(config, &openmp_options);
}

static struct bpf_program *program(struct tracer_bpf *bpf)
{
    return bpf->progs.openmp_site_reached;
}

static void add_runtimes(GPtrArray *paths, const GPtrArray *candidates)
{
    for (guint i = 0; i < candidates->len; i++)
        if (openmp_is_runtime(candidates->pdata[i]))
            g_ptr_array_add(paths, g_strdup(candidates->pdata[i]));
}

/* Those of the programs on the command line, as behind mpirun. Failing that, whichever a child may load. */
static GPtrArray *find_files(const struct record_config *config)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (char **word = config->command; word && *word && !paths->len; word++) {
        struct linkage linkage;
        linkage_read(&linkage, *word);
        add_runtimes(paths, linkage.paths);
        linkage_clear(&linkage);
    }
    if (paths->len)
        return paths;
    for (size_t i = 0; openmp_runtimes[i]; i++) {
        g_autoptr(GPtrArray) found =
            libraries_find(&(struct probe_pattern){.binary = (char *)openmp_runtimes[i]}, NULL);
        add_runtimes(paths, found);
    }
    return paths;
}

static bool asks_for_names(const struct plan_request *request)
{
    return ((const struct probe_pattern *)request->patterns->pdata[0])->glob[0];
}

static void plan(struct planning *planning)
{
    (asks_for_names(planning->request) ? openmp_name_regions : openmp_plan_runtime)(planning);
}

/* BPF reads the word of pt_regs that a worker's site names, and numbers functions from the others. */
static bool is_entry_valid(union site_cookie cookie)
{
    unsigned site = cookie.condition;
    bool is_known = site >= OPENMP_WORKER_CALLS
                        ? site - OPENMP_WORKER_CALLS < REGISTER_WORDS
                        : site > CONSTRUCT_PARALLEL && site <= OPENMP_INVOCATION_RETURNS;
    return is_known && cookie.subject == openmp_planned_function(site);
}

static bool accepts(const struct probe_plan *answer, const struct plan_request *request)
{
    if (answer->facts->len)
        return false;
    if (asks_for_names(request))
        return answer->names->len == request->patterns->len && !answer->probes->len;
    if (answer->names->len != CONSTRUCTS - CONSTRUCT_PARALLEL)
        return false;
    for (guint i = 0; i < answer->names->len; i++)
        if (!g_str_equal(answer->names->pdata[i], construct_name(CONSTRUCT_PARALLEL + i)))
            return false;
    for (guint i = 0; i < answer->probes->len; i++) {
        union site_cookie cookie = g_array_index(answer->probes, struct planned_probe, i).cookie;
        if ((cookie.actions & SITE_ENTERS) && !is_entry_valid(cookie))
            return false;
    }
    return true;
}

static void adopt(const struct probe_context *shared, G_GNUC_UNUSED const struct probed_file *file)
{
    if (!shared->bpf->bss->openmp_first_function)
        shared->bpf->bss->openmp_first_function = probe_registry_reserve(shared->registry, OPENMP_FUNCTIONS);
}

static uint32_t resolve(const struct tracer_bpf *bpf, uint32_t function, struct traps *traps)
{
    uint32_t index = function - bpf->bss->openmp_first_function;
    if (!bpf->bss->openmp_first_function || index >= OPENMP_FUNCTIONS)
        return 0;
    /* A master reports its workers' barriers, so those are charged to the share before them. */
    static const struct traps own[] = {
        [CONSTRUCT_FORK] = {{[TRAP_EMULATED] = 1, [TRAP_STEPPED] = 1}},
        [CONSTRUCT_PARALLEL] = {{[TRAP_EMULATED] = 1, [TRAP_STEPPED] = 2}},
    };
    enum construct construct = index % CONSTRUCTS;
    if (construct < G_N_ELEMENTS(own))
        *traps = own[construct];
    else
        *traps = (struct traps){{[TRAP_EMULATED] = 1, [TRAP_STEPPED] = construct != CONSTRUCT_TASK}};
    return bpf->bss->openmp_planned_as[index / CONSTRUCTS] + construct_probed_as(construct) -
           CONSTRUCT_PARALLEL;
}

const struct probe_family openmp_family = {
    .option = "--openmp",
    .kind = FUNCTION_OPENMP,
    .if_absent = "--openmp: no recorded process mapped libgomp, libomp or libiomp5. A runtime that is linked "
                 "statically is not seen.",
    .is_wanted = is_wanted,
    .program = program,
    .find_files = find_files,
    .names_file = openmp_is_runtime,
    .accepts = accepts,
    .plan = plan,
    .adopt = adopt,
    .resolve = resolve,
};
