#include "symbols/unwind/common_rules.h"

#include <dwarf.h>

#include "base/varint.h"

enum {
    REMEMBERED_MAX = 4,
    OPERAND_MASK = 0x3f, /* of the instructions that hold their first operand */
};

struct cfi_machine {
    const uint8_t *at;
    const uint8_t *end;
    const Dwarf_CIE *common;
    struct frame_range rest;  /* the code from the current row on */
    common_row_visitor visit; /* NULL for the common instructions, which must not advance */
    void *context;
    struct rule rule;
    struct rule initial;
    struct rule remembered[REMEMBERED_MAX];
    unsigned remembered_count;
};

/* The address of the last description that starts at or before the code; 0 when the index is empty. */
static uint64_t find_description(GBytes *index, uint64_t address)
{
    size_t count = frame_index_count(index);
    size_t first = 0;
    for (; count > 1; count -= count / 2)
        if (frame_index_row(index, first + count / 2).function <= address)
            first += count / 2;
    return count ? frame_index_row(index, first).description : 0;
}

static bool read_number(struct cfi_machine *machine, uint64_t most, uint64_t *number)
{
    return varint_get(&machine->at, machine->end, number) && *number <= most;
}

static bool end_row(struct cfi_machine *machine, uint64_t bytes)
{
    struct frame_range row = {machine->rest.start, machine->rest.start + bytes};
    const struct rule *rule = &machine->rule;
    machine->rest.start = row.end;
    return bytes == 0 || (rule->kind == RULE_SIMPLE && (HAS_LINK_REGISTER || rule->saved_at[SAVED_IP]) &&
                          machine->visit(machine->context, row, rule));
}

static bool advance(struct cfi_machine *machine, uint64_t distance)
{
    distance *= machine->common->code_alignment_factor;
    return machine->visit && end_row(machine, MIN(distance, machine->rest.end - machine->rest.start));
}

static bool advance_by_operand(struct cfi_machine *machine, size_t width)
{
    uint32_t distance = 0;
    if ((size_t)(machine->end - machine->at) < width)
        return false;
    for (size_t i = 0; i < width; i++)
        distance |= (uint32_t)*machine->at++ << (CHAR_BIT * i);
    return advance(machine, distance);
}

/* Callers do not depend on the other registers, and those are -1. */
static int saved_index(unsigned number)
{
    for (int i = 0; i < SAVED_COUNT; i++)
        if (saved_registers[i] == number)
            return i;
    return -1;
}

static bool save_register(struct cfi_machine *machine, int saved)
{
    uint64_t units = 0;
    if (!read_number(machine, INT32_MAX, &units) || units == 0)
        return false;
    if (saved < 0)
        return true;
    int64_t bytes = (int64_t)units * machine->common->data_alignment_factor;
    machine->rule.saved_at[saved] = (saved_offset)(bytes / WORD_BYTES);
    return (int64_t)machine->rule.saved_at[saved] * WORD_BYTES == bytes;
}

static bool restore_register(struct cfi_machine *machine, int saved)
{
    if (saved >= 0)
        machine->rule.saved_at[saved] = machine->initial.saved_at[saved];
    return true;
}

static bool set_frame_register(struct cfi_machine *machine)
{
    uint64_t number = 0;
    bool known = read_number(machine, REGISTER_COUNT - 1, &number);
    machine->rule.frame_register = (uint8_t)number;
    return known;
}

static bool set_frame_offset(struct cfi_machine *machine)
{
    uint64_t offset = 0;
    bool fits = read_number(machine, INT32_MAX, &offset);
    machine->rule.frame_offset = (int32_t)offset;
    return fits;
}

static bool execute(struct cfi_machine *machine, uint8_t instruction)
{
    uint64_t ignored = 0;
    switch (instruction > OPERAND_MASK ? instruction & ~OPERAND_MASK : instruction) {
    case DW_CFA_advance_loc:
        return advance(machine, instruction & OPERAND_MASK);
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        return advance_by_operand(machine, (size_t)1 << (instruction - DW_CFA_advance_loc1));
    case DW_CFA_offset:
        return save_register(machine, saved_index(instruction & OPERAND_MASK));
    case DW_CFA_restore:
        return restore_register(machine, saved_index(instruction & OPERAND_MASK));
    case DW_CFA_def_cfa:
        machine->rule.kind = RULE_SIMPLE;
        return set_frame_register(machine) && set_frame_offset(machine);
    case DW_CFA_def_cfa_register:
        return set_frame_register(machine);
    case DW_CFA_def_cfa_offset:
        return set_frame_offset(machine);
    case DW_CFA_remember_state:
        if (machine->remembered_count == REMEMBERED_MAX)
            return false;
        machine->remembered[machine->remembered_count++] = machine->rule;
        return true;
    case DW_CFA_restore_state:
        if (machine->remembered_count == 0)
            return false;
        machine->rule = machine->remembered[--machine->remembered_count];
        return true;
    case DW_CFA_GNU_args_size:
        return read_number(machine, UINT64_MAX, &ignored);
    case DW_CFA_AARCH64_negate_ra_state: /* every return address has its signature removed */
        return NATIVE_MACHINE == EM_AARCH64;
    default:
        return instruction == DW_CFA_nop;
    }
}

static bool run(struct cfi_machine *machine)
{
    while (machine->at < machine->end)
        if (!execute(machine, *machine->at++))
            return false;
    return true;
}

static bool read_entry(const struct frame_section *frames, Dwarf_Off offset, Dwarf_CFI_Entry *entry)
{
    Dwarf_Off next = 0;
    return offset < frames->data->d_size &&
           dwarf_next_cfi(frames->elf_ident, frames->data, true, offset, &next, entry) == 0;
}

static bool is_plain(const Dwarf_CIE *common)
{
    /* B names the key of the signatures. */
    const char *letters = common->augmentation;
    return letters[0] == 'z' && !letters[strspn(letters, "zPLRB")] &&
           common->code_alignment_factor <= WORD_BYTES && common->data_alignment_factor < 0 &&
           common->data_alignment_factor >= -WORD_BYTES && common->return_address_register == REGISTER_RETURN;
}

void common_rules_list(const struct common_rules *rules, uint64_t description, uint64_t limit,
                       struct frame_range *range, common_row_visitor visit, void *context)
{
    const struct frame_section *frames = &rules->frames;
    Dwarf_CFI_Entry own;
    Dwarf_CFI_Entry common;
    const uint8_t *rest = NULL;
    if (read_entry(frames, description - frames->address, &own) && !dwarf_cfi_cie_p(&own) &&
        read_entry(frames, own.fde.CIE_pointer, &common) && dwarf_cfi_cie_p(&common))
        rest = frame_range_decode(frames, &common.cie, &own.fde, range);
    if (!rest || limit <= range->start) {
        *range = (struct frame_range){0};
        return;
    }
    range->end = MIN(range->end, limit);
    struct cfi_machine machine = {common.cie.initial_instructions, common.cie.initial_instructions_end,
                                  .common = &common.cie};
    if (!is_plain(&common.cie) || !run(&machine))
        return;
    machine = (struct cfi_machine){rest,  own.fde.end, &common.cie,  *range,
                                   visit, context,     machine.rule, .initial = machine.rule};
    uint64_t skipped = 0;
    if (!read_number(&machine, UINT64_MAX, &skipped) || skipped > (uint64_t)(machine.end - machine.at))
        return;
    machine.at += skipped;
    if (run(&machine))
        end_row(&machine, machine.rest.end - machine.rest.start);
}

struct rule_search {
    uint64_t address;
    struct frame_range row;
    struct rule rule;
};

static bool keep_until_found(void *context, struct frame_range row, const struct rule *rule)
{
    struct rule_search *search = context;
    search->row = row;
    search->rule = *rule;
    return row.end <= search->address;
}

bool common_rules_find(const struct common_rules *rules, uint64_t address, struct rule *rule,
                       struct frame_range *row)
{
    uint64_t description = rules->index ? find_description(rules->index, address) : 0;
    struct rule_search search = {.address = address};
    if (description)
        common_rules_list(rules, description, UINT64_MAX, row, keep_until_found, &search);
    *rule = search.rule;
    *row = search.row;
    return row->start <= address && address < row->end;
}
