#include "record/probes/placement.h"

enum {
    PROLOGUE_MAX = 8, /* instructions */
    PIECES_MAX = 16,
    EXITS_MAX = 256,
};

static void add_probe(struct placement *placement, const struct instruction *instruction, uint8_t actions)
{
    struct placed_probe probe = {instruction->address,
                                 actions | (instruction->is_emulated ? 0 : SITE_IS_STEPPED),
                                 actions & SITE_JUMPS_OUT ? instruction->condition : 0};
    struct placed_probe *entry = (struct placed_probe *)placement->probes->data;
    /* Two probes on one instruction would run in no certain order. */
    if (placement->probes->len && entry->address == probe.address) {
        entry->actions |= actions;
        entry->condition = probe.condition;
    } else {
        g_array_append_val(placement->probes, probe);
    }
}

static const struct instruction *instruction_at(const struct code_piece *piece, guint index)
{
    return index < MIN(piece->instructions->len, PROLOGUE_MAX)
               ? &g_array_index(piece->instructions, struct instruction, index)
               : NULL;
}

static bool is_label(const struct code_piece *piece, const struct instruction *instruction)
{
    return g_hash_table_contains(piece->labels, GSIZE_TO_POINTER(instruction->address));
}

/* A Go function whose stack is too small jumps to its end, grows the stack and starts again. */
static guint skip_stack_check(const struct code_piece *piece)
{
    const struct instruction *instruction;
    uint64_t grower = 0;
    guint after = 0;
    for (guint i = 0; (instruction = instruction_at(piece, i)) && !instruction->moves_stack; i++)
        if (instruction->flow == FLOW_JUMP && (!grower || instruction->target == grower)) {
            grower = instruction->target;
            after = i + 1;
        }
    return after;
}

/*
 * An instruction that each call runs once, with the stack as it was called. Single-stepping costs about three
 * times as much as the trap itself, so one that the kernel emulates is worth a few instructions' delay.
 */
static const struct instruction *choose_entry(const struct code_piece *piece,
                                              const struct placement_request *request)
{
    const struct instruction *chosen = NULL;
    const struct instruction *instruction;
    guint first = request->is_go && is_label(piece, instruction_at(piece, 0)) ? skip_stack_check(piece) : 0;
    for (guint i = first; (instruction = instruction_at(piece, i)); i++) {
        if (i > first && (is_label(piece, instruction) || !piece->is_sound))
            break;
        if (instruction->takes_probe && (instruction->is_emulated || !chosen))
            chosen = instruction;
        if (chosen && (chosen->is_emulated || request->has_side_entrances || !instruction->is_instant))
            break;
        if (instruction->flow > FLOW_PADDING || instruction->moves_stack ||
            (request->reads_arguments && !instruction->spares_arguments))
            break;
    }
    return chosen;
}

/* The return of a function that is over in a few cycles, where one trap does for both ends. Otherwise NULL.
 */
static const struct instruction *immediate_return(const struct code_piece *piece)
{
    const struct instruction *instruction;
    for (guint i = 0; piece->is_sound && (instruction = instruction_at(piece, i)); i++) {
        if (instruction->flow == FLOW_RETURN)
            return instruction->takes_probe ? instruction : NULL;
        if (!instruction->is_instant || instruction->moves_stack)
            break;
    }
    return NULL;
}

/* False when the code there cannot be probed. */
static bool follow(struct placement *placement, struct code *code, uint64_t address)
{
    const struct code_piece *piece = code_is_stub(code, address) ? NULL : code_piece(code, address);
    if (!piece || !piece->is_sound)
        return false;
    for (guint i = 0; i < placement->pieces->len; i++)
        if (g_array_index(placement->pieces, uint64_t, i) == piece->start)
            return true;
    if (placement->pieces->len == PIECES_MAX)
        return false;
    g_array_append_vals(placement->pieces, &piece->start, 1);
    return true;
}

static bool add_exit(struct placement *placement, const struct instruction *instruction, uint8_t action)
{
    add_probe(placement, instruction, action);
    return instruction->takes_probe && placement->probes->len <= EXITS_MAX;
}

/* A jump within the binary is followed to where it returns, so that the call lasts as its caller sees it. */
static bool add_exits_of(struct placement *placement, struct code *code, const struct code_piece *piece,
                         uint64_t function, bool follows_stubs)
{
    FOR_INSTRUCTIONS(instruction, piece)
    {
        if (instruction->flow == FLOW_RETURN && !add_exit(placement, instruction, SITE_RETURNS))
            return false;
        uint64_t target = instruction->target;
        if (instruction->flow != FLOW_JUMP || piece_holds(piece, target))
            continue;
        uint64_t behind = follows_stubs && target ? code_behind_stub(code, target) : 0;
        target = behind ? behind : target;
        /* Functions that jump to each other in a circle would nest without end. */
        if (target ? target != function && follow(placement, code, target)
                   : !code_may_jump_out(code, piece, instruction))
            continue;
        struct rule rule = code_rule(code, instruction->address);
        if ((rule.kind == RULE_SIMPLE && !rule_is_as_called(&rule)) ||
            !add_exit(placement, instruction, SITE_JUMPS_OUT))
            return false;
    }
    return !piece_falls_through(piece) || follow(placement, code, piece->end);
}

static bool has_return(const struct code_piece *piece)
{
    FOR_INSTRUCTIONS(instruction, piece)
    if (instruction->flow == FLOW_RETURN)
        return true;
    return false;
}

static bool add_exits(struct placement *placement, struct code *code, const struct code_piece *function,
                      const struct placement_request *request)
{
    const GArray *cold_parts = request->cold_parts;
    /* One that only hands over, as Open MPI's MPI_Finalize does, would never seem to take any time. */
    bool follows_stubs = request->has_own_stubs && !has_return(function);
    g_array_append_vals(placement->pieces, &function->start, 1);
    /* A switch's table may lead to a cold part that no jump names. */
    for (guint i = 0; cold_parts && i < cold_parts->len; i++)
        follow(placement, code, g_array_index(cold_parts, uint64_t, i));
    for (guint i = 0; i < placement->pieces->len; i++) {
        const struct code_piece *piece = code_function(code, g_array_index(placement->pieces, uint64_t, i));
        if (!piece->is_sound ||
            !add_exits_of(placement, code, piece, function->start, follows_stubs && i == 0))
            return false;
    }
    return true;
}

/* A program's entry point, or a signal's trampoline, has no caller to return to. */
static bool is_called(const struct code *code, uint64_t function)
{
    struct rule rule = code_rule(code, function);
    return rule.kind == RULE_NONE || rule.kind == RULE_FRAME_POINTER || rule_is_as_called(&rule);
}

static enum placement_kind place(struct placement *placement, struct code *code,
                                 const struct placement_request *request)
{
    const struct code_piece *piece = code_function(code, request->function);
    if (!piece->instructions->len)
        return PLACED_NOWHERE;
    const struct instruction *entry = request->has_side_entrances ? NULL : immediate_return(piece);
    if (entry) {
        add_probe(placement, entry,
                  SITE_ENTERS | SITE_RETURNS | (request->is_jumped_to ? SITE_MAY_CONTINUE : 0));
        return PLACED_AT_EXITS;
    }
    entry = choose_entry(piece, request);
    if (!entry)
        return PLACED_NOWHERE;
    bool loops = request->is_jumped_to || (!request->is_go && is_label(piece, instruction_at(piece, 0)));
    add_probe(placement, entry, SITE_ENTERS | (loops ? SITE_MAY_CONTINUE : 0));
    struct placed_probe entering = g_array_index(placement->probes, struct placed_probe, 0);
    bool has_exits = is_called(code, piece->start) && add_exits(placement, code, piece, request);
    /* With a link register the kernel emulates ret, so a return probe would be no cheaper. */
    bool hooks = !HAS_LINK_REGISTER && has_exits && request->allows_return_probe && !loops &&
                 code_is_closed(code, piece->start);
    if (has_exits && !hooks)
        return PLACED_AT_EXITS;
    entering.actions =
        SITE_ENTERS | (entering.actions & SITE_IS_STEPPED) | (hooks ? SITE_HOOKS_RETURN : SITE_JUMPS_OUT);
    g_array_append_val(g_array_set_size(placement->probes, 0), entering);
    return hooks ? PLACED_WITH_RETURN_PROBE : PLACED_AT_ENTRY;
}

void placement_choose(struct placement *placement, struct code *code, const struct placement_request *request)
{
    placement->probes = g_array_new(FALSE, FALSE, sizeof(struct placed_probe));
    placement->pieces = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    placement->kind = place(placement, code, request);
}

void placement_clear(struct placement *placement)
{
    g_array_unref(placement->probes);
    g_array_unref(placement->pieces);
}
