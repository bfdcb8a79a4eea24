#include "features/openmp/constructs.h"
#include "features/openmp/planner.h"
#include "record/probes/placement.h"

enum {
    LOOK_AHEAD = 10 /* instructions */
};

enum runtime {
    GNU = 1,
    LLVM = 2, /* which has GCC's functions too; those that call its own are not probed twice */
};

static const struct entry_point {
    const char *glob;
    uint8_t site;
    uint8_t runtimes;
} entry_points[] = {
    {"GOMP_parallel*_start", OPENMP_OLD_FORK, GNU | LLVM},
    {"GOMP_parallel", OPENMP_GNU_FORK, GNU | LLVM},
    {"GOMP_parallel_loop_*", OPENMP_GNU_FORK, GNU | LLVM},
    {"GOMP_parallel_sections", OPENMP_GNU_FORK, GNU | LLVM},
    {"GOMP_parallel_reductions", OPENMP_GNU_FORK, GNU},
    {"__kmpc_fork_call", OPENMP_LLVM_FORK, LLVM},
    {"__kmp_invoke_microtask", OPENMP_INVOKES, LLVM},

    {"GOMP_barrier", CONSTRUCT_BARRIER, GNU},
    {"GOMP_barrier_cancel", CONSTRUCT_BARRIER, GNU | LLVM},
    {"GOMP_loop_end", CONSTRUCT_BARRIER, GNU | LLVM},
    {"GOMP_loop_end_cancel", CONSTRUCT_BARRIER, GNU | LLVM},
    {"GOMP_sections_end", CONSTRUCT_BARRIER, GNU | LLVM},
    {"GOMP_sections_end_cancel", CONSTRUCT_BARRIER, GNU | LLVM},
    {"GOMP_single_copy_start", CONSTRUCT_BARRIER, GNU | LLVM},
    {"GOMP_single_copy_end", CONSTRUCT_BARRIER, GNU | LLVM},
    {"__kmpc_barrier", CONSTRUCT_BARRIER, LLVM},
    {"__kmpc_barrier_master*", CONSTRUCT_BARRIER, LLVM},
    {"__kmpc_copyprivate", CONSTRUCT_BARRIER, LLVM},
    {"__kmpc_reduce", CONSTRUCT_BARRIER, LLVM},
    {"__kmpc_reduce_nowait", CONSTRUCT_BARRIER, LLVM},
    {"__kmpc_end_reduce", CONSTRUCT_BARRIER, LLVM},

    {"GOMP_critical_start", CONSTRUCT_CRITICAL, GNU},
    {"GOMP_critical_name_start", CONSTRUCT_CRITICAL, GNU},
    {"GOMP_atomic_start", CONSTRUCT_CRITICAL, GNU | LLVM},
    {"__kmpc_critical_with_hint", CONSTRUCT_CRITICAL, LLVM},

    {"omp_set_lock", CONSTRUCT_LOCK, GNU},
    {"omp_set_nest_lock", CONSTRUCT_LOCK, GNU},
    {"omp_set_lock_", CONSTRUCT_LOCK, GNU},
    {"omp_set_nest_lock_", CONSTRUCT_LOCK, GNU},
    {"__kmpc_set_lock", CONSTRUCT_LOCK, LLVM},
    {"__kmpc_set_nest_lock", CONSTRUCT_LOCK, LLVM},

    {"GOMP_ordered_start", CONSTRUCT_ORDERED, GNU},
    {"GOMP_doacross*_wait", CONSTRUCT_ORDERED, GNU},
    {"__kmpc_ordered", CONSTRUCT_ORDERED, LLVM},
    {"__kmpc_doacross_wait", CONSTRUCT_ORDERED, LLVM},

    {"GOMP_task", CONSTRUCT_TASK, GNU | LLVM},
    {"GOMP_taskloop*", CONSTRUCT_TASK, GNU | LLVM},
    {"__kmpc_omp_task_alloc", CONSTRUCT_TASK, LLVM},
};

struct runtime_planning {
    struct planning *planning;
    struct code *code;
    GHashTable *placed; /* indexes in the plan's probes, by address */
    GPtrArray *left_out;
    bool sees_workers;
};

static uint64_t address_of(const struct planning *planning, const char *name)
{
    const GArray *symbols = planning->symbols.symbols;
    for (guint i = 0; i < symbols->len; i++)
        if (g_str_equal(g_array_index(symbols, struct code_symbol, i).name, name))
            return g_array_index(symbols, struct code_symbol, i).address;
    return 0;
}

guint openmp_planned_function(uint8_t site)
{
    return site < CONSTRUCTS ? site - CONSTRUCT_PARALLEL : 0;
}

static void add_probe(const struct runtime_planning *work, struct placed_probe placed, guint function)
{
    GArray *probes = work->planning->plan->probes;
    struct planned_probe probe = {
        .cookie = {.subject = function, .actions = placed.actions, .condition = placed.condition}};
    void *index = NULL;
    if (g_hash_table_lookup_extended(work->placed, GSIZE_TO_POINTER(placed.address), NULL, &index)) {
        union site_cookie *cookie =
            &g_array_index(probes, struct planned_probe, GPOINTER_TO_UINT(index)).cookie;
        if (!(cookie->actions & SITE_ENTERS) && cookie->subject != function)
            cookie->subject = SHARED_EXIT;
    } else if (image_offset(&work->planning->image, placed.address, PF_X, &probe.offset)) {
        g_hash_table_insert(work->placed, GSIZE_TO_POINTER(placed.address), GUINT_TO_POINTER(probes->len));
        g_array_append_val(probes, probe);
    }
}

static void add_site(const struct runtime_planning *work, uint64_t address, uint8_t site)
{
    add_probe(work, (struct placed_probe){address, SITE_ENTERS, site}, openmp_planned_function(site));
}

/* One that the kernel emulates saves a single step. */
static const struct instruction *after_call(const struct code_piece *piece, const struct instruction *call)
{
    for (const struct instruction *next = call + 1; next <= MIN(call + LOOK_AHEAD, piece_last(piece));
         next++) {
        if (next->moves_stack || (next->flow == FLOW_JUMP && !piece_holds(piece, next->target)))
            break;
        if (next->is_emulated && next->takes_probe)
            return next;
        if (next->flow > FLOW_PADDING)
            break;
    }
    return call < piece_last(piece) && call[1].takes_probe ? call + 1 : NULL;
}

/* Around each call through a pointer. BPF tells whether it leads to an outlined function. */
static bool add_calls(const struct runtime_planning *work, const struct code_piece *piece, bool is_worker)
{
    bool found = false;
    FOR_INSTRUCTIONS(call, piece)
    {
        if (!piece->is_sound || call->flow != FLOW_CALL || call->target || call->reference ||
            !call->takes_probe || !after_call(piece, call) || (is_worker && !call->calls_register))
            continue;
        add_site(work, call->address,
                 is_worker ? OPENMP_WORKER_CALLS + call->called_word : OPENMP_MASTER_CALLS);
        add_site(work, after_call(piece, call)->address, OPENMP_CALL_RETURNED);
        found = true;
    }
    return found;
}

/* libgomp's workers run a function without a name. What GOMP_parallel calls gives it to pthread_create. */
static void add_gnu_workers(struct runtime_planning *work)
{
    const struct code_piece *fork = code_function(work->code, address_of(work->planning, "GOMP_parallel"));
    FOR_INSTRUCTIONS(call, fork)
    {
        if (call->flow != FLOW_CALL || !call->target || code_is_stub(work->code, call->target))
            continue;
        const struct code_piece *callee = code_function(work->code, call->target);
        FOR_INSTRUCTIONS(load, callee)
        if (load->reference && code_has_unwind_entry(work->code, load->reference))
            work->sees_workers |= add_calls(work, code_function(work->code, load->reference), true);
    }
}

static bool add_placed(struct runtime_planning *work, const struct placement *placement, uint64_t function,
                       uint8_t site)
{
    const struct placed_probe *probes = (const void *)placement->probes->data;
    bool needs_exits = site != OPENMP_OLD_FORK && site != CONSTRUCT_TASK;
    if (placement->kind == PLACED_NOWHERE ||
        (needs_exits && (placement->kind != PLACED_AT_EXITS || placement->probes->len < 2)))
        return false;
    add_probe(work,
              (struct placed_probe){probes->address, probes->actions & (SITE_ENTERS | SITE_IS_STEPPED), site},
              openmp_planned_function(site));
    for (guint i = 1; needs_exits && i < placement->probes->len; i++) {
        if (site == OPENMP_INVOKES)
            add_site(work, probes[i].address, OPENMP_INVOCATION_RETURNS);
        else
            add_probe(work, probes[i], openmp_planned_function(site));
    }
    work->sees_workers |= site == OPENMP_INVOKES;
    return site != OPENMP_GNU_FORK || add_calls(work, code_function(work->code, function), false);
}

static void add_entry_point(struct runtime_planning *work, const struct code_symbol *symbol, uint8_t site)
{
    struct placement placement;
    placement_choose(
        &placement, work->code,
        &(struct placement_request){.function = symbol->address, .reads_arguments = site >= CONSTRUCTS});
    if (!add_placed(work, &placement, symbol->address, site))
        g_ptr_array_add(work->left_out, (char *)symbol->name);
    placement_clear(&placement);
}

/* The first that matches. Locks of OpenMP 2.5, under their old versions, are left alone. */
static const struct entry_point *entry_point_of(const struct code_symbol *symbol, enum runtime runtime)
{
    if (strchr(symbol->name, '.') || (runtime == GNU && symbol->is_old_version))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(entry_points); i++)
        if (g_pattern_match_simple(entry_points[i].glob, symbol->name))
            return entry_points[i].runtimes & runtime ? &entry_points[i] : NULL;
    return NULL;
}

/* Probes are attached from the last to the first, so no region begins before all of them stand. */
static int forks_first(const void *one, const void *other)
{
    int ranks[2];
    for (int i = 0; i < 2; i++) {
        union site_cookie cookie = ((const struct planned_probe *)(i ? other : one))->cookie;
        bool forks = cookie.condition == OPENMP_GNU_FORK || cookie.condition == OPENMP_LLVM_FORK;
        ranks[i] = cookie.actions & SITE_ENTERS ? !forks : 2;
    }
    return ranks[0] - ranks[1];
}

static void add_notices(const struct runtime_planning *work)
{
    const struct planning *planning = work->planning;
    g_autofree char *brief = names_in_brief(work->left_out);
    if (work->left_out->len)
        g_ptr_array_add(planning->plan->notices,
                        g_strdup_printf("--openmp misses %s in %s, which cannot be probed safely.", brief,
                                        planning->request->path));
    if (!work->sees_workers)
        g_ptr_array_add(planning->plan->notices,
                        g_strdup_printf("--openmp cannot find where %s starts its workers, so regions are "
                                        "missing or show only their masters.",
                                        planning->request->path));
}

void openmp_plan_runtime(struct planning *planning)
{
    enum runtime runtime = address_of(planning, "__kmpc_fork_call") ? LLVM : GNU;
    g_autoptr(GHashTable) placed = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) left_out = g_ptr_array_new();
    struct runtime_planning work = {planning, code_new(&planning->image, &planning->symbols, false), placed,
                                    left_out, false};
    for (int construct = CONSTRUCT_PARALLEL; construct < CONSTRUCTS; construct++)
        g_ptr_array_add(planning->plan->names, g_strdup(construct_name(construct)));
    const GArray *symbols = planning->symbols.symbols;
    for (guint i = 0; i < symbols->len; i++) {
        const struct code_symbol *symbol = &g_array_index(symbols, struct code_symbol, i);
        const struct entry_point *point = entry_point_of(symbol, runtime);
        if (point)
            add_entry_point(&work, symbol, point->site);
    }
    if (runtime == GNU)
        add_gnu_workers(&work);
    g_array_sort(planning->plan->probes, forks_first);
    add_notices(&work);
    code_free(work.code);
}
