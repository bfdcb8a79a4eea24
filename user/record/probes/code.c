#include "record/probes/code.h"

#include "base/units.h"
#include "symbols/elf/frame_ranges.h"
#include "symbols/elf/symbols.h"

#define LARGEST_PIECE (16 * MIB)
#define LARGEST_SWEPT_TEXT (512 * KIB)

enum {
    UNBOUNDED_BYTES = 32, /* read of a function whose size is unknown */
    HEIGHT_MAX = 24,      /* well below the kernel's limit on nested return probes */
    HEIGHT_UNKNOWN = 0,
    HEIGHT_OPEN = HEIGHT_MAX + 1,
    RESOLVER_DEPTH = 2,
};

struct code {
    const struct image *image;
    const struct symbol_list *symbols;
    bool trusts_imports;
    bool trusts_calls; /* even recursive and computed ones */
    GArray *frame_ranges;
    struct rule_table *rules;
    GHashTable *pieces; /* by their starts */
};

static void free_piece(void *pointer)
{
    struct code_piece *piece = pointer;
    g_array_unref(piece->instructions);
    g_hash_table_unref(piece->labels);
    g_free(piece);
}

/* Coroutine libraries switch stacks in assembly, which need have neither symbols nor unwind tables. */
static bool keeps_one_stack(struct image *image)
{
    struct elf_section section;
    if (!elf_sections_find(&image->sections, ".text", &section) ||
        section.header.sh_size > LARGEST_SWEPT_TEXT)
        return false;
    const Elf_Data *text = elf_sections_read(&image->sections, &section);
    if (!text)
        return false;
    g_autoptr(GArray) instructions = instructions_decode(text->d_buf, text->d_size, section.header.sh_addr);
    size_t understood = 0;
    for (guint i = 0;
         i < instructions->len && !g_array_index(instructions, struct instruction, i).replaces_stack; i++)
        understood += g_array_index(instructions, struct instruction, i).length;
    return understood == text->d_size;
}

struct code *code_new(struct image *image, const struct symbol_list *symbols, bool trusts_imports)
{
    struct code *code = g_new(struct code, 1);
    *code = (struct code){
        .image = image,
        .symbols = symbols,
        .trusts_imports = trusts_imports,
        .trusts_calls = trusts_imports && keeps_one_stack(image),
        .frame_ranges = frame_ranges_read(&image->sections),
        .rules = rule_table_load(image->file),
        .pieces = g_hash_table_new_full(NULL, NULL, NULL, free_piece),
    };
    return code;
}

void code_free(struct code *code)
{
    g_array_unref(code->frame_ranges);
    g_clear_pointer(&code->rules, rule_table_free);
    g_hash_table_unref(code->pieces);
    g_free(code);
}

struct rule code_rule(const struct code *code, uint64_t address)
{
    return code->rules ? rule_table_find(code->rules, address) : (struct rule){.kind = RULE_NONE};
}

bool code_has_unwind_entry(const struct code *code, uint64_t address)
{
    const struct frame_range *range = frame_ranges_from(code->frame_ranges, address);
    return range && range->start == address;
}

bool code_is_stub(const struct code *code, uint64_t address)
{
    return image_is_stub(code->image, address);
}

struct stub_search {
    const struct symbol_list *symbols;
    uint64_t stub;
    uint64_t found;
};

static void look_behind_stub(void *context, const struct symbol *stub)
{
    struct stub_search *search = context;
    if (stub->start != search->stub || !g_str_has_suffix(stub->name, "@plt"))
        return;
    g_autofree char *name = g_strndup(stub->name, strlen(stub->name) - strlen("@plt"));
    for (guint i = 0; i < search->symbols->symbols->len; i++) {
        const struct code_symbol *symbol = &g_array_index(search->symbols->symbols, struct code_symbol, i);
        if (!symbol->is_local && !symbol->is_indirect && !symbol->is_label && !symbol->is_old_version &&
            g_str_equal(symbol->name, name))
            search->found = symbol->address;
    }
}

uint64_t code_behind_stub(const struct code *code, uint64_t stub)
{
    struct stub_search search = {code->symbols, stub, 0};
    if (code_is_stub(code, stub))
        elf_symbols_read(code->image->file, look_behind_stub, &search);
    return search.found;
}

/* A probe in the middle of an instruction, or on data between instructions, would corrupt the program. */
static bool check_soundness(struct code_piece *piece)
{
    bool is_sound =
        piece->instructions->len && piece_last(piece)->address + piece_last(piece)->length == piece->end;
    FOR_INSTRUCTIONS(instruction, piece)
    {
        if (instruction->flow == FLOW_JUMP && piece_holds(piece, instruction->target))
            g_hash_table_add(piece->labels, GSIZE_TO_POINTER(instruction->target));
        uint64_t used = instruction->flow == FLOW_CALL && instruction->target ? instruction->target
                                                                              : instruction->reference;
        is_sound &= used == piece->start || !piece_holds(piece, used);
    }
    guint met = 0;
    FOR_INSTRUCTIONS(instruction, piece)
    met += g_hash_table_contains(piece->labels, GSIZE_TO_POINTER(instruction->address));
    return is_sound && met == g_hash_table_size(piece->labels);
}

static struct code_piece *read_piece(struct code *code, uint64_t start, uint64_t end)
{
    struct code_piece *piece = g_hash_table_lookup(code->pieces, GSIZE_TO_POINTER(start));
    if (piece)
        return piece;
    bool is_bounded = end > start && end - start <= LARGEST_PIECE;
    size_t size = is_bounded ? end - start : UNBOUNDED_BYTES;
    uint64_t offset = 0;
    while (!is_bounded && size > 1 && !image_offset(code->image, start + size - 1, PF_X, &offset))
        size--;
    g_autofree uint8_t *bytes = g_malloc(size);
    piece = g_new(struct code_piece, 1);
    *piece = (struct code_piece){
        .start = start,
        .end = start + size,
        .instructions =
            instructions_decode(bytes, image_read(code->image, start, bytes, size) ? size : 0, start),
        .labels = g_hash_table_new(NULL, NULL),
    };
    piece->is_sound = check_soundness(piece) && is_bounded;
    g_hash_table_insert(code->pieces, GSIZE_TO_POINTER(start), piece);
    return piece;
}

static bool find_bounds(const struct code *code, uint64_t address, struct frame_range *bounds)
{
    const struct code_symbol *symbol = symbol_list_find(code->symbols, address);
    const struct frame_range *range = frame_ranges_from(code->frame_ranges, address);
    if (symbol)
        *bounds = (struct frame_range){symbol->address, symbol->address + symbol->size};
    else if (range && range->start <= address)
        *bounds = *range;
    else
        return false;
    return true;
}

static struct code_piece *find_piece(struct code *code, uint64_t address)
{
    struct frame_range bounds;
    return find_bounds(code, address, &bounds) ? read_piece(code, bounds.start, bounds.end) : NULL;
}

const struct code_piece *code_piece(struct code *code, uint64_t address)
{
    return find_piece(code, address);
}

const struct code_piece *code_function(struct code *code, uint64_t address)
{
    struct frame_range bounds = {0};
    find_bounds(code, address, &bounds);
    return read_piece(code, address, bounds.end);
}

bool code_may_jump_out(const struct code *code, const struct code_piece *piece,
                       const struct instruction *jump)
{
    if (jump->uses_table || code->symbols->is_go)
        return false;
    uint64_t first_case = 0;
    if (jump->reference && image_read(code->image, jump->reference, &first_case, sizeof first_case) &&
        first_case != piece->start && piece_holds(piece, first_case))
        return false;
    struct rule rule = code_rule(code, jump->address);
    return rule.kind != RULE_SIMPLE || rule_is_as_called(&rule);
}

bool piece_falls_through(const struct code_piece *piece)
{
    bool falls = true;
    FOR_INSTRUCTIONS(instruction, piece)
    if (instruction->flow != FLOW_PADDING)
        falls = instruction->flow == FLOW_NEXT || (instruction->flow == FLOW_JUMP && instruction->condition);
    return falls;
}

static bool meddles_with_stack(const struct code *code, const struct code_piece *piece)
{
    FOR_INSTRUCTIONS(instruction, piece)
    {
        if (instruction->replaces_stack)
            return true;
        if (instruction->stack_register == NO_REGISTER && instruction->flow != FLOW_RETURN)
            continue;
        struct rule rule = code_rule(code, instruction->address);
        if (rule.kind != RULE_SIMPLE ||
            (instruction->flow == FLOW_RETURN ? !rule_is_as_called(&rule)
                                              : instruction_uses_return_address(instruction, &rule)))
            return true;
    }
    return false;
}

/* The longest chain of pieces from this one, or HEIGHT_OPEN. */
static int height_of(struct code *code, uint64_t address, int depth) // NOLINT(misc-no-recursion): bounded
{
    if (code_is_stub(code, address))
        return code->trusts_imports ? 1 : HEIGHT_OPEN;
    struct code_piece *piece = depth < HEIGHT_MAX ? find_piece(code, address) : NULL;
    if (!piece)
        return HEIGHT_OPEN;
    if (piece->height != HEIGHT_UNKNOWN)
        return piece->height;
    /* Meeting it again before it is done means recursion. */
    piece->height = HEIGHT_OPEN;
    if (!piece->is_sound || piece_falls_through(piece) || meddles_with_stack(code, piece))
        return HEIGHT_OPEN;
    int height = 1;
    FOR_INSTRUCTIONS(instruction, piece)
    {
        bool leaves = instruction->flow == FLOW_JUMP &&
                      (instruction->target ? !piece_holds(piece, instruction->target)
                                           : code_may_jump_out(code, piece, instruction));
        if (!leaves && (instruction->flow != FLOW_CALL || code->trusts_calls))
            continue;
        int below = instruction->target ? height_of(code, instruction->target, depth + 1) : HEIGHT_OPEN;
        height = MAX(height, below + 1);
        if (height >= HEIGHT_OPEN)
            return HEIGHT_OPEN;
    }
    return piece->height = height;
}

bool code_is_closed(struct code *code, uint64_t function)
{
    return height_of(code, function, 0) < HEIGHT_OPEN;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded
static void add_implementations(struct code *code, const struct code_piece *resolver, int depth,
                                GArray *addresses)
{
    FOR_INSTRUCTIONS(instruction, resolver)
    {
        uint64_t named = instruction->reference;
        const struct code_symbol *symbol = symbol_list_find(code->symbols, named);
        if (named &&
            (code_has_unwind_entry(code, named) || (symbol && symbol->address == named && !symbol->is_label)))
            g_array_append_val(addresses, named);
        /* The choice may be made in a helper. */
        bool leads_on = instruction->flow == FLOW_JUMP && instruction->target &&
                        !piece_holds(resolver, instruction->target);
        const struct code_piece *helper =
            leads_on && depth < RESOLVER_DEPTH ? code_piece(code, instruction->target) : NULL;
        if (helper)
            add_implementations(code, helper, depth + 1, addresses);
    }
}

void code_list_implementations(struct code *code, uint64_t resolver, GArray *addresses)
{
    add_implementations(code, code_function(code, resolver), 0, addresses);
}
