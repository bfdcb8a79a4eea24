/* The part of a plan that --uprobe asks for. */
#include <string.h>

#include "record/probes/family.h"
#include "record/probes/placement.h"
#include "record/probes/plan_parts.h"
#include "record/probes/selection.h"

struct function_planning {
    struct planning *planning;
    struct code *code;
    GHashTable *cold_parts; /* arrays of addresses, by the name of their function */
    GHashTable *exits;      /* indexes in the plan's probes, by address */
    GPtrArray *entries_only;
    GPtrArray *partly_timed;
    GPtrArray *left_out;
};

/* A family's files are planned for it alone. */
static const struct probe_family *family_of(const struct planning *planning)
{
    return pattern_family(planning->request->patterns->pdata[0]);
}

static char *explain_no_match(const struct function_planning *work, const struct probe_pattern *pattern)
{
    struct planning *planning = work->planning;
    if (pattern_family(pattern))
        return g_strdup("it has none of the functions.\nName another library.");
    g_auto(GStrv) imports = image_imports(&planning->image);
    if (g_strv_contains((const char *const *)imports, pattern->glob))
        return g_strdup("it only calls that function, which is in one of its libraries.\nName the library, "
                        "as ldd shows it.");
    if (pattern_has_provider(pattern))
        return g_strdup(
            "no function matches.\nFor a marker's PROVIDER:NAME use --usdt. C++ names take two colons.");
    g_autoptr(GPtrArray) titles = selection_titles(work->code, &planning->symbols, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < titles->len; i++) {
        g_autofree char *name = strchr(pattern->glob, '(') ? g_strdup(titles->pdata[i])
                                                           : title_without_parameters(titles->pdata[i]);
        if (!g_hash_table_contains(seen, name) && g_hash_table_add(seen, name))
            g_ptr_array_add(names, g_steal_pointer(&name));
    }
    g_autofree char *suggestion = pattern_suggest(pattern, names);
    return g_strdup_printf("no function matches.\n%s%sSee --list-probes '%s:*'.", suggestion,
                           planning->symbols.is_stripped ? "It is stripped: install its debug symbols. "
                           : suggestion[0]               ? ""
                                           : "It may have been inlined, or be in another binary. ",
                           pattern->binary);
}

static int compare_bodies(const void *one, const void *other)
{
    const struct body *first = one;
    const struct body *second = other;
    return (first->address > second->address) - (first->address < second->address);
}

static void select_bodies(const struct function_planning *work, GHashTable *bodies)
{
    struct planning *planning = work->planning;
    const GPtrArray *patterns = planning->request->patterns;
    guint total = 0;
    for (guint i = 0; i < patterns->len; i++) {
        const struct probe_pattern *pattern = patterns->pdata[i];
        if (pattern->kind == PATTERN_MARKER)
            continue;
        guint known = g_hash_table_size(bodies);
        guint count = selection_add(bodies, work->code, &planning->symbols, pattern);
        total += MIN(count, g_hash_table_size(bodies) - known);
        if (!count)
            planning_fail(planning, i, explain_no_match(work, pattern));
        if (total > PROBED_FUNCTIONS_MAX) {
            planning_fail(
                planning, i,
                g_strdup_printf("%u functions match, and the limit is %d in one binary.\nNarrow the glob; "
                                "--list-probes '%s' shows them.",
                                total, PROBED_FUNCTIONS_MAX, pattern->text));
            g_hash_table_remove_all(bodies);
            return;
        }
    }
}

static void index_cold_parts(const struct function_planning *work)
{
    const struct symbol_list *symbols = &work->planning->symbols;
    for (guint i = 0; i < symbols->symbols->len; i++) {
        const struct code_symbol *symbol = &g_array_index(symbols->symbols, struct code_symbol, i);
        if (!symbol_is_cold_part(symbols, symbol))
            continue;
        g_autofree char *owner =
            g_strndup(symbol->name, (size_t)(g_strrstr(symbol->name, ".cold") - symbol->name));
        GArray *parts = g_hash_table_lookup(work->cold_parts, owner);
        if (!parts)
            g_hash_table_insert(work->cold_parts, g_steal_pointer(&owner),
                                parts = g_array_new(FALSE, FALSE, sizeof(uint64_t)));
        g_array_append_vals(parts, &symbol->address, 1);
    }
}

/* Whether another body of the same function leads to this one in that way. */
static bool is_reached(struct code *code, const GPtrArray *bodies, const struct body *body, enum flow flow)
{
    for (guint i = 0; i < bodies->len; i++) {
        const struct body *other = bodies->pdata[i];
        if (other == body)
            continue;
        const struct code_piece *piece = code_function(code, other->address);
        FOR_INSTRUCTIONS(instruction, piece)
        if (instruction->flow == flow && instruction->target == body->address)
            return true;
    }
    return false;
}

static void add_probe(const struct function_planning *work, const struct placed_probe *placed, guint function)
{
    GArray *probes = work->planning->plan->probes;
    struct planned_probe probe = {
        .cookie = {.subject = function, .actions = placed->actions, .condition = placed->condition}};
    if (!image_offset(&work->planning->image, placed->address, PF_X, &probe.offset))
        return;
    void *key = GSIZE_TO_POINTER(placed->address);
    void *index = NULL;
    if (placed->actions & SITE_ENTERS) {
        g_array_append_val(probes, probe);
    } else if (g_hash_table_lookup_extended(work->exits, key, NULL, &index)) {
        union site_cookie *cookie =
            &g_array_index(probes, struct planned_probe, GPOINTER_TO_UINT(index)).cookie;
        cookie->subject = cookie->subject == function ? function : SHARED_EXIT;
    } else {
        g_hash_table_insert(work->exits, key, GUINT_TO_POINTER(probes->len));
        g_array_append_val(probes, probe);
    }
}

static enum placement_kind add_body(const struct function_planning *work, const GPtrArray *bodies,
                                    const struct body *body)
{
    const struct planning *planning = work->planning;
    if (body->symbol->is_indirect && body->address == body->symbol->address)
        return PLACED_NOWHERE;
    bool continues = is_reached(work->code, bodies, body, FLOW_JUMP);
    struct placement placement;
    placement_choose(&placement, work->code,
                     &(struct placement_request){
                         .function = body->address,
                         .cold_parts = g_hash_table_lookup(work->cold_parts, body->symbol->name),
                         .allows_return_probe = planning->request->allows_return_probes &&
                                                !planning->symbols.is_go && bodies->len == 1,
                         .reads_arguments = family_of(planning),
                         .is_go = planning->symbols.is_go,
                         .is_jumped_to = continues,
                         .has_side_entrances = body->symbol->is_indirect,
                         .has_own_stubs = family_of(planning),
                     });
    for (guint i = 0; i < placement.probes->len; i++)
        add_probe(work, &g_array_index(placement.probes, struct placed_probe, i), planning->plan->names->len);
    placement_clear(&placement);
    return placement.kind;
}

static void add_function(const struct function_planning *work, char *title, const GPtrArray *bodies)
{
    guint kinds[PLACED_WITH_RETURN_PROBE + 1] = {0};
    for (guint i = 0; i < bodies->len; i++) {
        const struct body *body = bodies->pdata[i];
        /* The compiler split the function, and its head calls the rest. */
        if (!strstr(body->symbol->name, ".part.") || !is_reached(work->code, bodies, body, FLOW_CALL))
            kinds[add_body(work, bodies, body)]++;
    }
    g_ptr_array_add(work->planning->plan->names, title);
    if (kinds[PLACED_NOWHERE])
        g_ptr_array_add(work->left_out, title);
    else if (kinds[PLACED_AT_ENTRY])
        g_ptr_array_add(kinds[PLACED_AT_EXITS] ? work->partly_timed : work->entries_only, title);
}

/* Only a local function can have namesakes, and a family's functions are known by their names. */
static bool may_have_namesakes(const struct planning *planning, const struct body *body)
{
    return body->symbol->is_local && !body->symbol->is_indirect && !planning->symbols.is_go &&
           !family_of(planning);
}

/* One for each body that may have namesakes. */
static GStrv find_qualifiers(const struct planning *planning, const GList *bodies)
{
    g_autoptr(GArray) addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (const GList *link = bodies; link; link = link->next)
        if (may_have_namesakes(planning, link->data))
            g_array_append_vals(addresses, &((const struct body *)link->data)->address, 1);
    const struct plan_request *request = planning->request;
    return naming_qualifiers(request->file, request->path, request->dwarf,
                             (const uint64_t *)(void *)addresses->data, addresses->len);
}

static void add_functions(const struct function_planning *work, GHashTable *bodies)
{
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(bodies), compare_bodies);
    g_autoptr(GHashTable) by_title =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) titles = g_ptr_array_new();
    g_auto(GStrv) qualifiers = find_qualifiers(work->planning, sorted);
    char **qualifier = qualifiers;
    for (const GList *link = sorted; link; link = link->next) {
        const struct body *body = link->data;
        g_autofree char *bare = symbol_title(&work->planning->symbols, body->symbol);
        g_autofree char *title =
            g_strconcat(bare, may_have_namesakes(work->planning, body) ? *qualifier++ : "", NULL);
        GPtrArray *own = g_hash_table_lookup(by_title, title);
        if (!own) {
            g_hash_table_insert(by_title, title, own = g_ptr_array_new());
            g_ptr_array_add(titles, g_steal_pointer(&title));
        }
        g_ptr_array_add(own, link->data);
    }
    for (guint i = 0; i < titles->len; i++)
        add_function(work, titles->pdata[i], g_hash_table_lookup(by_title, titles->pdata[i]));
}

static void add_notice(const struct planning *planning, const GPtrArray *names, const char *consequence)
{
    g_autofree char *brief = names_in_brief(names);
    if (names->len)
        g_ptr_array_add(planning->plan->notices,
                        g_strdup_printf("%s in %s: %s", brief, planning->request->path, consequence));
}

void plan_functions(struct planning *planning)
{
    if (family_of(planning) && family_of(planning)->plan) {
        family_of(planning)->plan(planning);
        return;
    }
    g_autoptr(GHashTable) bodies = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) cold_parts =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    g_autoptr(GHashTable) exits = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) entries_only = g_ptr_array_new();
    g_autoptr(GPtrArray) partly_timed = g_ptr_array_new();
    g_autoptr(GPtrArray) left_out = g_ptr_array_new();
    struct code *code = code_new(&planning->image, &planning->symbols, planning->request->trusts_imports);
    struct function_planning work = {planning, code, cold_parts, exits, entries_only, partly_timed, left_out};
    select_bodies(&work, bodies);
    index_cold_parts(&work);
    add_functions(&work, bodies);
    add_notice(planning, entries_only,
               "entries only are recorded, without durations, because the returns cannot be probed safely.");
    add_notice(planning, partly_timed,
               "one of several implementations is recorded by its entries only, without durations.");
    add_notice(planning, left_out, "calls may be missing, because the entry cannot be probed safely.");
    code_free(code);
    if (family_of(planning) && family_of(planning)->examine)
        family_of(planning)->examine(planning);
}

void list_functions(struct planning *planning, const struct probe_pattern *pattern, GPtrArray *lines)
{
    struct code *code = code_new(&planning->image, &planning->symbols, false);
    g_autoptr(GPtrArray) titles = selection_titles(code, &planning->symbols, pattern);
    for (guint i = 0; i < titles->len; i++)
        g_ptr_array_add(
            lines, g_strdup_printf("uprobe %s:%s", planning->request->path, (const char *)titles->pdata[i]));
    code_free(code);
}
