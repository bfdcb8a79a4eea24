/* The layouts are those of pcHeader, functab, _func and moduledata in Go's runtime. */
#include "symbols/elf/go_table.h"

#include <glib.h>
#include <string.h>

#include "symbols/elf/elf_sections.h"

enum {
    HEADER_BYTES = 8, /* the magic number, two zeros, and the sizes of an instruction and a pointer */
    /* In a function's record, after its address. */
    NAME_FIELD = 0,
    FRAME_SIZES_FIELD = 12,
    FLAG_WRITES_STACK_POINTER = 2,
    MODULE_TEXT_WORD = 22,
    FRAME_BYTES_MAX = 1 << 30,
    FRAME_SIZES_MAX = 1 << 16,
};

/* Each `_word` counts the header's words, and 0 stands for the start of the table. */
struct go_layout {
    uint32_t magic;
    uint8_t names_word;
    uint8_t values_word;
    uint8_t records_word;
    uint8_t text_word;   /* with it, addresses are 32-bit offsets from the text's start */
    uint8_t flags_field; /* 0: none */
};

static const struct go_layout layouts[] = {
    {0xfffffffb, 0, 0, 0, 0, 0},  /* since Go 1.2 */
    {0xfffffffa, 2, 5, 6, 0, 33}, /* 1.16 */
    {0xfffffff0, 3, 6, 7, 2, 33}, /* 1.18 */
    {0xfffffff1, 3, 6, 7, 2, 37}, /* 1.20 */
};

/* How far one function's frame sizes have been read. */
struct size_reader {
    uint64_t function;
    uint64_t start; /* of the code for which `bytes` holds */
    uint64_t offset;
    unsigned count;
    int64_t bytes;
    uint64_t end;
    enum go_role role;
    bool precedes_signal_return;
};

struct go_table {
    struct size_reader reader; /* look-ups mostly come by rising address */
    struct elf_sections sections;
    Elf_Data data; /* from the header to the end of its section */
    const struct go_layout *layout;
    unsigned instruction_bytes;
    unsigned pointer_bytes;
    unsigned address_bytes;
    uint64_t count;
    uint64_t text;
    /* Offsets in `data`. */
    uint64_t names;
    uint64_t values;
    uint64_t records;
    uint64_t index; /* an address and a record's offset for each function, and then the last one's end */
};

/* Little-endian. 0 outside the data. */
static uint64_t number_at(const Elf_Data *data, uint64_t offset, unsigned bytes)
{
    uint64_t number = 0;
    if (data && offset < data->d_size && bytes <= data->d_size - offset)
        memcpy(&number, (const char *)data->d_buf + offset, bytes);
    return number;
}

static uint64_t header_word(const struct go_table *table, unsigned word)
{
    return word ? number_at(&table->data, HEADER_BYTES + word * table->pointer_bytes, table->pointer_bytes)
                : 0;
}

static uint64_t index_field(const struct go_table *table, uint64_t field)
{
    return number_at(&table->data, table->index + field * table->address_bytes, table->address_bytes);
}

static uint64_t start_of(const struct go_table *table, uint64_t function)
{
    return table->text + index_field(table, 2 * function);
}

static uint64_t record_of(const struct go_table *table, uint64_t function)
{
    return table->records + index_field(table, 2 * function + 1);
}

static uint64_t record_field(const struct go_table *table, uint64_t function, unsigned field, unsigned bytes)
{
    return number_at(&table->data, record_of(table, function) + table->address_bytes + field, bytes);
}

/* A record repeats its function's address. */
static bool is_intact(const struct go_table *table, uint64_t function)
{
    return record_of(table, function) < table->data.d_size &&
           number_at(&table->data, record_of(table, function), table->address_bytes) ==
               index_field(table, 2 * function) &&
           start_of(table, function) < start_of(table, function + 1);
}

static bool read_header(struct go_table *table, const Elf_Data *section, uint64_t offset)
{
    table->layout = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        if (number_at(section, offset, HEADER_BYTES - 2) == layouts[i].magic)
            table->layout = &layouts[i];
    const struct go_layout *layout = table->layout;
    if (!layout)
        return false;
    table->data = (Elf_Data){.d_buf = (char *)section->d_buf + offset, .d_size = section->d_size - offset};
    table->instruction_bytes = (unsigned)number_at(&table->data, HEADER_BYTES - 2, 1);
    table->pointer_bytes = (unsigned)number_at(&table->data, HEADER_BYTES - 1, 1);
    if (!table->instruction_bytes || (table->pointer_bytes != 4 && table->pointer_bytes != 8))
        return false;
    table->address_bytes = layout->text_word ? 4 : table->pointer_bytes;
    table->count = number_at(&table->data, HEADER_BYTES, 4);
    table->names = header_word(table, layout->names_word);
    table->values = header_word(table, layout->values_word);
    table->records = header_word(table, layout->records_word);
    table->index = layout->records_word ? table->records : HEADER_BYTES + table->pointer_bytes;
    return table->count && table->index < table->data.d_size &&
           2 * table->count < (table->data.d_size - table->index) / table->address_bytes &&
           is_intact(table, 0);
}

/* Gives the header's address. Before Go 1.26, a C linker merges the table of a PIE into other data. */
static bool find_header(struct go_table *table, uint64_t *address)
{
    struct elf_sections *sections = &table->sections;
    struct elf_section section;
    bool is_alone = elf_sections_find(sections, ".gopclntab", &section) ||
                    elf_sections_find(sections, ".data.rel.ro.gopclntab", &section);
    if (!is_alone && !(elf_sections_find(sections, ".go.buildinfo", &section) &&
                       elf_sections_find(sections, ".data.rel.ro", &section)))
        return false;
    const Elf_Data *data = elf_sections_read(sections, &section);
    for (uint64_t offset = 0; data && offset < (is_alone ? 1 : data->d_size); offset += sizeof(uint32_t)) {
        *address = section.header.sh_addr + offset;
        if (read_header(table, data, offset))
            return true;
    }
    return false;
}

/* lld leaves a PIE's pointers 0 in the file, and their values in the relocations alone. */
static uint64_t relocated_pointer(struct elf_sections *sections, uint64_t address)
{
    struct elf_section section;
    Elf_Data *relocations =
        elf_sections_find_type(sections, SHT_RELA, &section) ? elf_sections_read(sections, &section) : NULL;
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
        if (relocation.r_offset == address)
            return (uint64_t)relocation.r_addend;
    return 0;
}

/* Where Go's code begins, which C code may precede. Go 1.26 took that out of the header. */
static uint64_t find_text(struct go_table *table, uint64_t header_address)
{
    struct elf_section module;
    const Elf_Data *data = &table->data;
    uint64_t address = header_address;
    uint64_t offset = HEADER_BYTES + (uint64_t)table->layout->text_word * table->pointer_bytes;
    if (elf_sections_find(&table->sections, ".go.module", &module)) {
        data = elf_sections_read(&table->sections, &module);
        address = module.header.sh_addr;
        offset = (uint64_t)MODULE_TEXT_WORD * table->pointer_bytes;
    }
    uint64_t text = number_at(data, offset, table->pointer_bytes);
    return text ? text : relocated_pointer(&table->sections, address + offset);
}

struct go_table *go_table_load(int file)
{
    struct go_table *table = g_new0(struct go_table, 1);
    uint64_t address = 0;
    bool found = elf_sections_open(&table->sections, file) && find_header(table, &address);
    if (found && table->layout->text_word)
        found = (table->text = find_text(table, address)) != 0;
    if (!found) {
        go_table_free(table);
        return NULL;
    }
    elf_cntl(table->sections.elf, ELF_C_FDDONE);
    return table;
}

void go_table_free(struct go_table *table)
{
    elf_sections_close(&table->sections);
    g_free(table);
}

size_t go_table_count(const struct go_table *table)
{
    return table->count;
}

bool go_table_function(const struct go_table *table, size_t index, struct go_function *function)
{
    function->start = start_of(table, index);
    function->end = start_of(table, index + 1);
    function->name = elf_string_at(&table->data, table->names + record_field(table, index, NAME_FIELD, 4),
                                   &function->name_length);
    return is_intact(table, index) && function->name_length > 0;
}

/* Seven bits a byte, the lowest first. */
static uint32_t read_varint(const struct go_table *table, uint64_t *offset)
{
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
        uint32_t byte = (uint32_t)number_at(&table->data, (*offset)++, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

/* The last function that starts at or before the address; the first when there is none. */
static uint64_t function_at(const struct go_table *table, uint64_t address)
{
    uint64_t low = 0;
    for (uint64_t high = table->count; low + 1 < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (start_of(table, middle) <= address)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static enum go_role role_of(const struct go_table *table, uint64_t index)
{
    static const struct {
        const char *name;
        enum go_role role;
    } roles[] = {
        {"runtime.systemstack", GO_SWITCHES_STACK}, /* the flag came with Go 1.17 */
        {"runtime.mcall", GO_LEAVES_GOROUTINE},
        {"runtime.morestack", GO_LEAVES_GOROUTINE},
        {"runtime.asyncPreempt", GO_PREEMPTS},
        {"runtime.sigreturn", GO_ENDS_SIGNAL},
        {"runtime.sigreturn__sigaction", GO_ENDS_SIGNAL},
    };
    struct go_function function;
    if (index >= table->count || !go_table_function(table, index, &function))
        return GO_ORDINARY;
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++)
        if (function.name_length == strlen(roles[i].name) &&
            memcmp(function.name, roles[i].name, function.name_length) == 0)
            return roles[i].role;
    unsigned field = table->layout->flags_field;
    return field && (record_field(table, index, field, 1) & FLAG_WRITES_STACK_POINTER) ? GO_SWITCHES_STACK
                                                                                       : GO_ORDINARY;
}

static void begin_function(struct go_table *table, uint64_t function)
{
    uint64_t sizes = record_field(table, function, FRAME_SIZES_FIELD, 4);
    table->reader = (struct size_reader){
        .function = function,
        .start = start_of(table, function),
        .offset = table->values + sizes,
        .count = is_intact(table, function) && sizes ? 0 : FRAME_SIZES_MAX,
        .bytes = -1,
        .end = start_of(table, function),
        .role = role_of(table, function),
        .precedes_signal_return = role_of(table, function + 1) == GO_ENDS_SIGNAL,
    };
}

/* Pairs of a change to the size, in zigzag form, and the instructions for which it then holds. */
static bool read_next_size(struct go_table *table)
{
    struct size_reader *reader = &table->reader;
    uint32_t change = reader->count < FRAME_SIZES_MAX ? read_varint(table, &reader->offset) : 0;
    if (change == 0 && reader->count > 0) {
        reader->count = FRAME_SIZES_MAX;
        return false;
    }
    reader->count++;
    reader->bytes += change % 2 ? -(int64_t)(change / 2) - 1 : change / 2;
    reader->start = reader->end;
    reader->end += (uint64_t)read_varint(table, &reader->offset) * table->instruction_bytes;
    return true;
}

bool go_table_frame(struct go_table *table, uint64_t address, struct go_frame *frame)
{
    const struct size_reader *reader = &table->reader;
    if (!reader->end || address < reader->start || address >= start_of(table, reader->function + 1))
        begin_function(table, function_at(table, address));
    uint64_t last = start_of(table, reader->function + 1) - 1;
    if (address == last && reader->precedes_signal_return) {
        *frame = (struct go_frame){0, address + 1, GO_ENDS_SIGNAL};
        return true;
    }
    if (address < reader->start || address > last)
        return false;
    while (address >= reader->end)
        if (!read_next_size(table))
            return false;
    *frame =
        (struct go_frame){(uint32_t)reader->bytes, MAX(MIN(reader->end, last), address + 1), reader->role};
    return reader->bytes >= 0 && reader->bytes <= FRAME_BYTES_MAX;
}
