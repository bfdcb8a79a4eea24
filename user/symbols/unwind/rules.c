#include "symbols/unwind/rules.h"

#include <dwarf.h>
#include <gelf.h>
#include <glib.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/units.h"
#include "symbols/elf/debug_link.h"
#include "symbols/elf/elf_sections.h"
#include "symbols/elf/section_bytes.h"
#include "symbols/elf/section_image.h"
#include "symbols/unwind/common_rules.h"
#include "symbols/unwind/go_rules.h"
#include "symbols/unwind/stubs.h"

#define TABLE_MAX_BYTES (256 * MIB)
#define NAMES_MAX_BYTES (4 * MIB)

enum {
    HEADERS_MAX = 4096,
    SEGMENTS_MAX = 64,
    EH_FRAME = 0,
    DEBUG_FRAME = 1,
};

struct rule_table {
    Elf *elf;
    Elf_Data eh_frame;
    Elf_Data debug_frame;
    struct common_rules plain;
    struct section_image *images[2];
    Dwarf_CFI *tables[2];
    GArray *segments; /* executable GElf_Phdr */
    GArray *stubs;
    struct go_table *go;
    GHashTable *general_rules; /* by the end of their row: libdw's start is wrong after a restored state */
    GPtrArray *allocations;
};

static void read_segments(struct rule_table *table)
{
    GElf_Phdr header;
    for (int i = 0; i < HEADERS_MAX && gelf_getphdr(table->elf, i, &header); i++)
        if (header.p_type == PT_LOAD && (header.p_flags & PF_X) && table->segments->len < SEGMENTS_MAX)
            g_array_append_val(table->segments, header);
}

/* To look up one name, libelf would inflate a table of any size. */
static void hide_unfit_names(Elf *elf)
{
    size_t index = 0;
    elf_getshdrstrndx(elf, &index);
    Elf_Scn *names = elf_getscn(elf, index);
    GElf_Shdr header;
    if (gelf_getshdr(names, &header) &&
        ((header.sh_flags & SHF_COMPRESSED) || header.sh_size > NAMES_MAX_BYTES)) {
        header.sh_type = SHT_NOBITS;
        gelf_update_shdr(names, &header);
    }
}

/* Takes over the bytes, which may be NULL. */
static void use_eh_frame(struct rule_table *table, GBytes *bytes, uint64_t address)
{
    if (!bytes)
        return;
    table->eh_frame.d_buf = (void *)g_bytes_get_data(bytes, &table->eh_frame.d_size);
    table->plain.frames = (struct frame_section){(const unsigned char *)elf_getident(table->elf, NULL),
                                                 &table->eh_frame, address, false};
    table->plain.index = frame_index_build(&table->plain.frames);
    /* libdw uses an index only if it comes first. */
    const struct image_section sections[] = {{".eh_frame_hdr", table->plain.index, 0},
                                             {".eh_frame", bytes, address}};
    table->images[EH_FRAME] = section_image_new(NATIVE_MACHINE, sections, G_N_ELEMENTS(sections));
    table->tables[EH_FRAME] = section_image_eh_frame(table->images[EH_FRAME]);
    g_bytes_unref(bytes);
}

/* Likewise. */
static void use_debug_frame(struct rule_table *table, GBytes *bytes)
{
    if (!bytes)
        return;
    table->debug_frame.d_buf = (void *)g_bytes_get_data(bytes, &table->debug_frame.d_size);
    table->images[DEBUG_FRAME] =
        section_image_new(NATIVE_MACHINE, &(struct image_section){".debug_frame", bytes, 0}, 1);
    table->tables[DEBUG_FRAME] = dwarf_getcfi(section_image_dwarf(table->images[DEBUG_FRAME]));
    g_bytes_unref(bytes);
}

/* Of several sections with one name, only the first is read. */
static void scan_sections(struct rule_table *table, int file)
{
    size_t names = 0;
    Elf_Scn *found[2] = {NULL, NULL};
    bool may_be_go = false;
    elf_getshdrstrndx(table->elf, &names);
    hide_unfit_names(table->elf);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(table->elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(table->elf, names, header.sh_name) : NULL;
        if (!name)
            continue;
        stubs_add_section(table->stubs, file, table->segments, name, &header);
        may_be_go |= g_str_equal(name, ".go.buildinfo") || g_str_has_suffix(name, ".gopclntab");
        if (!found[EH_FRAME] && g_str_equal(name, ".eh_frame"))
            found[EH_FRAME] = section;
        if (!found[DEBUG_FRAME] && g_str_equal(name, ".debug_frame"))
            found[DEBUG_FRAME] = section;
    }
    if (gelf_getshdr(found[EH_FRAME], &header))
        use_eh_frame(table, section_bytes_read(found[EH_FRAME], TABLE_MAX_BYTES, NULL), header.sh_addr);
    use_debug_frame(table, section_bytes_read(found[DEBUG_FRAME], TABLE_MAX_BYTES, NULL));
    table->go = may_be_go ? go_table_load(file) : NULL;
}

/* From the start of .eh_frame_hdr, which the program headers lead to. 0 when it is not known. */
static uint64_t eh_frame_address(Elf *elf, int file)
{
    GElf_Phdr segment;
    struct {
        uint8_t version, encoding, table_encodings[2];
        int32_t distance;
    } index;
    for (int i = 0; i < HEADERS_MAX && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME && io_read_at(file, &index, sizeof index, segment.p_offset) &&
            index.encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
            return segment.p_vaddr + (sizeof index - sizeof index.distance) + (uint64_t)index.distance;
    return 0;
}

/* Without a section header, it is taken to reach to the end of its segment. */
static void find_eh_frame_by_segment(struct rule_table *table, int file)
{
    uint64_t address = eh_frame_address(table->elf, file);
    GElf_Phdr segment;
    for (int i = 0; address && i < HEADERS_MAX && gelf_getphdr(table->elf, i, &segment); i++) {
        uint64_t skipped = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz)
            continue;
        size_t size = MIN(segment.p_filesz - skipped, TABLE_MAX_BYTES);
        g_autofree void *bytes = g_malloc(size);
        if (io_read_at(file, bytes, size, segment.p_offset + skipped))
            use_eh_frame(table, g_bytes_new_take(g_steal_pointer(&bytes), size), address);
        return;
    }
}

static bool is_native(Elf *elf)
{
    GElf_Ehdr header;
    return gelf_getehdr(elf, &header) && header.e_machine == NATIVE_MACHINE &&
           header.e_ident[EI_DATA] == ELFDATA2LSB;
}

struct rule_table *rule_table_load(int file)
{
    Elf *elf = elf_open_untrusted(file);
    GElf_Ehdr header;
    if (elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &header)) {
        elf_end(elf);
        return NULL;
    }
    struct rule_table *table = g_new0(struct rule_table, 1);
    table->elf = elf;
    table->segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
    table->stubs = stubs_new();
    table->general_rules = g_hash_table_new(NULL, NULL);
    table->allocations = g_ptr_array_new_with_free_func(g_free);
    read_segments(table);
    if (is_native(elf)) {
        scan_sections(table, file);
        if (!table->images[EH_FRAME])
            find_eh_frame_by_segment(table, file);
    }
    elf_cntl(elf, ELF_C_FDDONE);
    return table;
}

void rule_table_add_debug_file(struct rule_table *table, int file, const char *path)
{
    if (table->images[DEBUG_FRAME] || !is_native(table->elf) || path[0] != '/')
        return;
    struct file_identity identity;
    file_identity_read(file, &identity);
    g_autofree char *debug_path = NULL;
    AUTO_CLOSE int debug_file = debug_link_open(
        &(struct debug_link_request){file, path, &identity, SYSTEM_DEBUG_DIRECTORY, ".debug_frame"},
        &debug_path);
    struct elf_sections sections;
    struct elf_section section;
    if (elf_sections_open(&sections, debug_file) && elf_sections_find(&sections, ".debug_frame", &section)) {
        g_autoptr(GBytes) bytes = section_bytes_read(section.handle, TABLE_MAX_BYTES, NULL);
        if (bytes)
            use_debug_frame(table, g_bytes_new(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)));
    }
    elf_sections_close(&sections);
}

void rule_table_free(struct rule_table *table)
{
    section_image_free(table->images[EH_FRAME]);
    section_image_free(table->images[DEBUG_FRAME]);
    g_bytes_unref(table->plain.index);
    g_clear_pointer(&table->go, go_table_free);
    elf_end(table->elf);
    g_array_unref(table->segments);
    g_array_unref(table->stubs);
    g_hash_table_unref(table->general_rules);
    g_ptr_array_unref(table->allocations);
    g_free(table);
}

static const void *keep(struct rule_table *table, const void *data, size_t size)
{
    void *copy = g_memdup2(data, size);
    g_ptr_array_add(table->allocations, copy);
    return copy;
}

static struct expression keep_expression(struct rule_table *table, const Dwarf_Op *operations, size_t count)
{
    count = MIN(count, OPERATIONS_MAX);
    return (struct expression){count ? keep(table, operations, count * sizeof *operations) : NULL, count};
}

static struct rule general_rule_of(struct rule_table *table, Dwarf_Frame *frame)
{
    struct general_rule general = {0};
    Dwarf_Addr row = 0;
    dwarf_frame_info(frame, NULL, &row, &general.is_signal_frame);
    struct rule rule = {.kind = RULE_GENERAL,
                        .general = g_hash_table_lookup(table->general_rules, GSIZE_TO_POINTER(row))};
    if (rule.general)
        return rule;

    Dwarf_Op room[3];
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    if (dwarf_frame_cfa(frame, &operations, &count) == 0)
        general.frame_address = keep_expression(table, operations, count);
    for (int number = 0; number < REGISTER_COUNT; number++)
        if (dwarf_frame_register(frame, number, room, &operations, &count) == 0)
            general.registers[number] = keep_expression(table, operations, count);
    rule.general = keep(table, &general, sizeof general);
    g_hash_table_insert(table->general_rules, GSIZE_TO_POINTER(row), (void *)rule.general);
    return rule;
}

/* libdw calls some registers undefined that are merely unchanged; both give no operations. */
static bool simple_save(const Dwarf_Op *operations, size_t count, saved_offset *words)
{
    if (count == 0)
        return true;
    if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa || operations[1].atom != DW_OP_plus_uconst)
        return false;
    int64_t offset = (int64_t)operations[1].number;
    *words = (saved_offset)(offset / WORD_BYTES);
    return offset != 0 && (int64_t)*words * WORD_BYTES == offset;
}

static struct rule rule_of(struct rule_table *table, Dwarf_Frame *frame)
{
    bool is_signal_frame = false;
    Dwarf_Op room[3];
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    if (dwarf_frame_info(frame, NULL, NULL, &is_signal_frame) != REGISTER_RETURN ||
        dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0)
        return (struct rule){.kind = RULE_NONE};
    struct rule rule = {
        .kind = RULE_SIMPLE,
        .frame_register = (uint8_t)operations->number,
        .frame_offset = (int32_t)operations->number2,
    };
    bool simple = !is_signal_frame && count == 1 && operations->atom == DW_OP_bregx &&
                  operations->number < REGISTER_COUNT && rule.frame_offset == (int64_t)operations->number2;

    for (int i = 0; i < SAVED_COUNT; i++) {
        if (dwarf_frame_register(frame, saved_registers[i], room, &operations, &count) != 0)
            return (struct rule){.kind = RULE_NONE};
        if (i == SAVED_IP && count == 0 && (operations || !HAS_LINK_REGISTER))
            return (struct rule){.kind = operations ? RULE_OUTERMOST : RULE_NONE};
        simple = simple && simple_save(operations, count, &rule.saved_at[i]);
    }
    /* glibc's _dl_runtime_resolve leaves out the two words that the PLT pushed, and saves above its frame. */
    if (HAS_LINK_REGISTER && simple && rule.saved_at[SAVED_IP] == 1 && !rule.saved_at[SAVED_FP] &&
        rule.frame_offset < INT16_MAX) {
        rule.frame_offset += 2 * WORD_BYTES;
        rule.saved_at[SAVED_IP] = -1;
    }
    return simple ? rule : general_rule_of(table, frame);
}

static uint16_t extent_up_to(uint64_t end, uint64_t address)
{
    return (uint16_t)MIN(end - address - 1, UINT16_MAX);
}

static struct rule look_up(struct rule_table *table, int which, uint64_t address)
{
    Dwarf_Frame *frame = NULL;
    if (!table->tables[which] || dwarf_cfi_addrframe(table->tables[which], address, &frame) != 0)
        return (struct rule){.kind = RULE_NONE};
    struct rule rule = rule_of(table, frame);
    Dwarf_Addr end = 0;
    if (rule.kind != RULE_NONE && dwarf_frame_info(frame, NULL, &end, NULL) >= 0 && end > address)
        rule.extent = extent_up_to(end, address);
    free(frame);
    return rule;
}

/* glibc's clone and clone3 have no unwind data between the system call and the new thread's frame. */
static bool is_after_clone(struct rule_table *table, uint64_t address)
{
    for (uint64_t next = address + 1; next <= address + CLONE_GAP_BYTES; next++) {
        enum rule_kind kind = look_up(table, EH_FRAME, next).kind;
        if (kind == RULE_NONE)
            continue;
        struct rule before = look_up(table, EH_FRAME, next - CLONE_GAP_BYTES - 1);
        return kind == RULE_OUTERMOST && before.kind == RULE_SIMPLE && before.frame_register == REGISTER_SP &&
               before.frame_offset == WORD_BYTES;
    }
    return false;
}

struct rule rule_table_find(struct rule_table *table, uint64_t address)
{
    struct rule rule;
    struct frame_range row;
    if (common_rules_find(&table->plain, address, &rule, &row)) {
        rule.extent = extent_up_to(row.end, address);
        return rule;
    }
    rule = look_up(table, EH_FRAME, address);
    /* Go's .debug_frame knows neither its frame pointers nor its stack switches. */
    if (rule.kind != RULE_NONE || (table->go && go_rules_find(table->go, address, &rule)))
        return rule;
    rule = look_up(table, DEBUG_FRAME, address);
    if (rule.kind == RULE_NONE)
        rule = stubs_rule(table->stubs, address);
    if (NATIVE_MACHINE == EM_X86_64 && rule.kind == RULE_NONE && is_after_clone(table, address))
        rule = frameless_rule(RULE_AFTER_CLONE, 0);
    return rule;
}

const GArray *rule_table_segments(const struct rule_table *table)
{
    return table->segments;
}

const struct common_rules *rule_table_common(const struct rule_table *table)
{
    return &table->plain;
}

GArray *rule_table_other_ranges(const struct rule_table *table)
{
    GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct frame_range));
    stubs_list(table->stubs, ranges);
    struct go_function function;
    for (size_t i = 0; table->go && i < go_table_count(table->go); i++) {
        go_table_function(table->go, i, &function);
        g_array_append_val(ranges, ((struct frame_range){function.start, function.end}));
    }
    if (table->debug_frame.d_buf)
        frame_ranges_add(&(struct frame_section){(const unsigned char *)elf_getident(table->elf, NULL),
                                                 (Elf_Data *)&table->debug_frame, .is_debug_frame = true},
                         ranges);
    frame_ranges_sort(ranges);
    return ranges;
}
