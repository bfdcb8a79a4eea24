/* Gathers the function symbols of an ELF file from all the places that hold some. */
#include "symbols/elf/symbols.h"

#include <lzma.h>
#include <string.h>

#include "base/units.h"
#include "symbols/elf/elf_sections.h"
#include "symbols/elf/frame_ranges.h"
#include "symbols/elf/function_list.h"
#include "symbols/elf/go_table.h"
#include "symbols/elf/plt.h"

#define LARGEST_MINI_DEBUG_INFO (128 * MIB)
#define LARGEST_XZ_DICTIONARY (80 * MIB) /* enough for xz -9 */
#define INTERNAL_PREFIX "__GI_"

enum {
    VERSION_HIDDEN = 0x8000,
    MOST_VDSO_SYMBOLS = 64,
    JUMP_SIZE = 5,
};

static enum function_binding binding_of(const GElf_Sym *symbol, bool is_old_version)
{
    if (GELF_ST_BIND(symbol->st_info) == STB_LOCAL)
        return GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? BINDING_INDIRECT_LOCAL : BINDING_LOCAL;
    if (is_old_version)
        return BINDING_OLD_VERSION;
    return GELF_ST_BIND(symbol->st_info) == STB_WEAK ? BINDING_WEAK : BINDING_GLOBAL;
}

/* 0 unless the symbol stands for code. */
static uint64_t end_of_code_section(const struct elf_sections *sections, const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    struct elf_section section;
    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
        !elf_sections_at(sections, symbol->st_shndx, &section) || !(section.header.sh_flags & SHF_EXECINSTR))
        return 0;
    uint64_t end = section.header.sh_addr + section.header.sh_size;
    return symbol->st_value >= section.header.sh_addr && symbol->st_value < end ? end : 0;
}

/* Arm's mapping symbols, and the labels that compiler plug-ins leave behind. */
static bool is_annotation(const struct function_candidate *candidate)
{
    return candidate->is_label && (candidate->name[0] == '$' || candidate->name[0] == '.');
}

/* A hidden function is global, though linkers make its symbol local. */
static bool is_of_unit(const GElf_Sym *symbol)
{
    return GELF_ST_BIND(symbol->st_info) == STB_LOCAL && GELF_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT;
}

/* The local symbols of each object file follow one that names its source. */
static struct symbol_unit unit_at(const struct elf_symbol_section *table, int index, const GElf_Sym *symbol,
                                  struct function_list *list)
{
    size_t length = 0;
    const char *file = elf_string_at(table->strings, symbol->st_name, &length);
    /* GNU ld ends with a file without a name, for the global symbols that it made local. */
    if (length == 0)
        return (struct symbol_unit){0};
    return (struct symbol_unit){(uint32_t)index, function_list_keep(list, file, length)};
}

static void add_symbols(const struct elf_sections *sections, const struct elf_symbol_section *table,
                        Elf_Data *versions, struct function_list *list)
{
    GElf_Sym symbol;
    struct symbol_unit unit = {0};
    for (int i = 1; gelf_getsym(table->symbols, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
            unit = unit_at(table, i, &symbol, list);
        struct function_candidate candidate = {
            .start = symbol.st_value,
            .size = symbol.st_size,
            .section_end = end_of_code_section(sections, &symbol),
            .is_label = GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE,
            .unit = is_of_unit(&symbol) ? unit : (struct symbol_unit){0},
        };
        if (!candidate.section_end)
            continue;
        size_t length = 0;
        candidate.name = elf_string_at(table->strings, symbol.st_name, &length);
        if (length > strlen(INTERNAL_PREFIX) &&
            memcmp(candidate.name, INTERNAL_PREFIX, strlen(INTERNAL_PREFIX)) == 0) {
            candidate.name += strlen(INTERNAL_PREFIX);
            length -= strlen(INTERNAL_PREFIX);
        }

        /* .dynsym has versions in a section of their own; .symtab has "name@OLD" and "name@@DEFAULT". */
        GElf_Versym version = 0;
        bool is_old_version = gelf_getversym(versions, i, &version) && (version & VERSION_HIDDEN);
        const char *at_sign = memchr(candidate.name, '@', length);
        if (at_sign && !memchr(candidate.name, '/', length)) { /* Go's package paths may have one too */
            is_old_version = at_sign == memrchr(candidate.name, '@', length);
            length = (size_t)(at_sign - candidate.name);
        }
        candidate.binding = binding_of(&symbol, is_old_version);
        if (length > 0 && !is_annotation(&candidate) && !function_list_add(list, &candidate, length))
            return;
    }
}

/* NULL when the data is damaged, or unpacks to more than the limit. */
static GByteArray *unpack_xz(const Elf_Data *packed)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, LARGEST_XZ_DICTIONARY, 0);
    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    g_autoptr(GByteArray) image = g_byte_array_new();
    while (status == LZMA_OK && image->len < LARGEST_MINI_DEBUG_INFO) {
        g_byte_array_set_size(image, MAX(2 * image->len, 64 * KIB));
        stream.next_out = image->data + stream.total_out;
        stream.avail_out = image->len - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
        if (stream.avail_out > 0)
            break;
    }
    g_byte_array_set_size(image, (guint)stream.total_out);
    lzma_end(&stream);
    return status == LZMA_STREAM_END ? g_steal_pointer(&image) : NULL;
}

static void add_mini_debug_info(struct elf_sections *sections, struct function_list *list)
{
    struct elf_section section;
    if (!elf_sections_find(sections, ".gnu_debugdata", &section))
        return;
    const Elf_Data *packed = elf_sections_read(sections, &section);
    g_autoptr(GByteArray) image = packed ? unpack_xz(packed) : NULL;
    if (!image)
        return;
    struct elf_sections embedded;
    struct elf_symbol_section table;
    if (elf_sections_open_image(&embedded, (char *)image->data, image->len) &&
        elf_sections_read_symbols(&embedded, SHT_SYMTAB, &table))
        add_symbols(&embedded, &table, NULL, list);
    elf_sections_close(&embedded);
}

static void add_go_functions(int file, struct function_list *list)
{
    struct go_table *table = go_table_load(file);
    if (!table)
        return;
    bool has_room = true;
    for (size_t i = 0; has_room && i < go_table_count(table); i++) {
        struct go_function function;
        if (!go_table_function(table, i, &function))
            continue;
        struct function_candidate candidate = {
            .start = function.start, .size = function.end - function.start, .name = function.name};
        has_room = function_list_add(list, &candidate, function.name_length);
    }
    go_table_free(table);
}

/* Where x86 code leads if it is nothing but a jump; 0 otherwise. */
static uint64_t jump_target(const Elf_Data *text, uint64_t text_address, const GElf_Sym *symbol)
{
    uint64_t offset = symbol->st_value - text_address;
    if (offset > text->d_size || symbol->st_size > text->d_size - offset)
        return 0;
    const uint8_t *code = (const uint8_t *)text->d_buf + offset;
    size_t at = symbol->st_size > 4 && memcmp(code, "\xf3\x0f\x1e", 3) == 0 ? 4 : 0; /* endbr */
    uint64_t end = symbol->st_value + symbol->st_size;
    if (symbol->st_size == at + 2 && code[at] == 0xeb)
        return end + (uint64_t)(int8_t)code[at + 1];
    if (symbol->st_size != at + JUMP_SIZE || code[at] != 0xe9)
        return 0;
    int32_t distance = 0;
    memcpy(&distance, code + at + 1, sizeof distance);
    return end + (uint64_t)distance;
}

/* The vDSO is stripped, and what it exports often only jumps to a static function that does the work. */
static void add_vdso_bodies(struct elf_sections *sections, const struct elf_symbol_section *exported,
                            const GArray *frame_ranges, struct function_list *list)
{
    struct elf_section section;
    const Elf_Data *text = NULL;
    GElf_Sym symbol;
    for (int i = 1; i < MOST_VDSO_SYMBOLS && gelf_getsym(exported->symbols, i, &symbol); i++) {
        size_t length = 0;
        const char *name = elf_string_at(exported->strings, symbol.st_name, &length);
        if (length < strlen("__vdso_") || memcmp(name, "__vdso_", strlen("__vdso_")) != 0)
            continue;
        if (!text && elf_sections_find(sections, ".text", &section))
            text = elf_sections_read(sections, &section);
        uint64_t target = text ? jump_target(text, section.header.sh_addr, &symbol) : 0;
        const struct frame_range *body = frame_ranges_from(frame_ranges, target);
        if (!body || body->start != target)
            continue;
        struct function_candidate candidate = {
            .start = target, .size = body->end - target, .name = name, .is_label = true};
        function_list_add(list, &candidate, length);
    }
}

static void read_functions(int file, struct elf_sections *sections, symbol_sink sink, void *context)
{
    struct function_list *list = function_list_new();
    g_autoptr(GArray) frame_ranges = frame_ranges_read(sections);

    struct elf_symbol_section exported;
    if (elf_sections_read_symbols(sections, SHT_DYNSYM, &exported)) {
        struct elf_section versions;
        bool has_versions = elf_sections_find_type(sections, SHT_GNU_versym, &versions);
        add_symbols(sections, &exported, has_versions ? elf_sections_read(sections, &versions) : NULL, list);
        add_vdso_bodies(sections, &exported, frame_ranges, list);
    }
    struct elf_symbol_section all;
    if (elf_sections_read_symbols(sections, SHT_SYMTAB, &all)) {
        add_symbols(sections, &all, NULL, list);
    } else {
        add_mini_debug_info(sections, list);
        add_go_functions(file, list);
    }
    plt_add_entries(sections, &exported, list);

    function_list_emit(list, frame_ranges, sink, context);
    function_list_free(list);
}

void elf_symbols_read(int file, symbol_sink sink, void *context)
{
    struct elf_sections sections;
    if (elf_sections_open(&sections, file))
        read_functions(file, &sections, sink, context);
    elf_sections_close(&sections);
}
