#include "symbols/elf/plt.h"

#include <string.h>

#define SUFFIX "@plt"

enum {
    MOST_SLOTS = 1024 * 1024,
    LONGEST_STUB = 16,
};

struct slot {
    uint64_t address;
    const char *name; /* not terminated */
    size_t name_length;
};

struct plt_stub {
    uint64_t slot;
    size_t size;
};

struct plt_reader {
    struct elf_sections *sections;
    const struct elf_symbol_section *dynamic_symbols;
    struct function_list *list;
    const struct plt_machine *machine;
    GArray *slots;
    uint64_t got_address; /* what i386 code keeps in ebx */
    Elf_Data *got;
};

struct plt_machine {
    uint16_t id;
    uint32_t jump_slot, global_data, indirect; /* relocation types */
    size_t alignment;
    /* Looks at LONGEST_STUB bytes. */
    bool (*decode)(const struct plt_reader *reader, const uint8_t *code, uint64_t address,
                   struct plt_stub *stub);
};

static uint32_t read_word(const uint8_t *bytes)
{
    uint32_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return GUINT32_FROM_LE(word);
}

static bool decode_x86(const struct plt_reader *reader, const uint8_t *code, uint64_t address,
                       struct plt_stub *stub)
{
    size_t at = memcmp(code, "\xf3\x0f\x1e", 3) == 0 ? 4 : 0; /* endbr */
    if (memcmp(code + at, "\x41\xbb", 2) == 0)                /* mold's mov $index, %r11d */
        at += 6;
    else if (code[at] == 0xf2) /* bnd */
        at++;
    bool through_ebx = code[at + 1] == 0xa3;
    if (code[at] != 0xff || (code[at + 1] != 0x25 && !through_ebx))
        return false;
    uint32_t operand = read_word(code + at + 2);
    at += 6;
    if (reader->machine->id == EM_X86_64)
        stub->slot = address + at + (uint64_t)(int32_t)operand;
    else
        stub->slot = (uint32_t)(operand + (through_ebx ? reader->got_address : 0));
    /* A stub without lazy binding is padded to 8 bytes with a nop. */
    stub->size = at < 8 && code[7] == 0x90 && (at == 7 || code[6] == 0x66) ? 8 : 16;
    return true;
}

static bool decode_arm64(G_GNUC_UNUSED const struct plt_reader *reader, const uint8_t *code, uint64_t address,
                         struct plt_stub *stub)
{
    size_t at = read_word(code) == 0xd503245f ? 4 : 0; /* bti c */
    uint32_t page = read_word(code + at);              /* adrp x16, PAGE */
    uint32_t load = read_word(code + at + 4);          /* ldr x17, [x16, OFFSET] */
    if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return false;
    uint64_t pages = (page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3);
    uint64_t sign = UINT64_C(1) << 20;
    stub->slot = (((address + at) >> 12) + (pages ^ sign) - sign) << 12 | (load >> 10 & 0xfff) << 3;
    stub->size = at + 16;
    return true;
}

static const struct plt_machine machines[] = {
    {EM_X86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, 8, decode_x86},
    {EM_386, R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE, 8, decode_x86},
    {EM_AARCH64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, 4, decode_arm64},
};

static bool read_relocation(const struct plt_reader *reader, Elf_Data *data, int index, GElf_Rela *relocation)
{
    if (data->d_type == ELF_T_RELA)
        return gelf_getrela(data, index, relocation) != NULL;
    GElf_Rel plain;
    if (!gelf_getrel(data, index, &plain))
        return false;
    /* i386 keeps the addend in the slot. */
    *relocation = (GElf_Rela){.r_offset = plain.r_offset, .r_info = plain.r_info};
    uint64_t offset = plain.r_offset - reader->got_address;
    if (reader->got && offset < reader->got->d_size && reader->got->d_size - offset >= sizeof(uint32_t))
        relocation->r_addend = read_word((const uint8_t *)reader->got->d_buf + offset);
    return true;
}

static void add_slot(struct plt_reader *reader, const GElf_Rela *relocation)
{
    uint64_t type = GELF_R_TYPE(relocation->r_info);
    struct slot slot = {.address = relocation->r_offset};
    GElf_Sym symbol;
    if (type == reader->machine->indirect) {
        slot.name = function_list_name_at(reader->list, (uint64_t)relocation->r_addend);
        slot.name_length = slot.name ? strlen(slot.name) : 0;
    } else if ((type == reader->machine->jump_slot || type == reader->machine->global_data) &&
               gelf_getsym(reader->dynamic_symbols->symbols, (int)GELF_R_SYM(relocation->r_info), &symbol)) {
        slot.name = elf_string_at(reader->dynamic_symbols->strings, symbol.st_name, &slot.name_length);
    }
    if (slot.name_length > 0)
        g_array_append_val(reader->slots, slot);
}

static int compare_slots(const void *left, const void *right)
{
    const struct slot *a = left;
    const struct slot *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void read_slots(struct plt_reader *reader)
{
    for (struct elf_section section = {0}; elf_sections_next(reader->sections, &section);) {
        if ((section.header.sh_type != SHT_RELA && section.header.sh_type != SHT_REL) ||
            !(section.header.sh_flags & SHF_ALLOC))
            continue;
        Elf_Data *data = elf_sections_read(reader->sections, &section);
        GElf_Rela relocation;
        for (int i = 0;
             data && reader->slots->len < MOST_SLOTS && read_relocation(reader, data, i, &relocation); i++)
            add_slot(reader, &relocation);
    }
    g_array_sort(reader->slots, compare_slots);
}

static bool add_stub(struct plt_reader *reader, uint64_t address, const struct plt_stub *stub)
{
    guint index = 0;
    if (!g_array_binary_search(reader->slots, &(struct slot){.address = stub->slot}, compare_slots, &index))
        return false;
    const struct slot *slot = &g_array_index(reader->slots, struct slot, index);
    int length = (int)MIN(slot->name_length, SYMBOL_NAME_MAX - strlen(SUFFIX));
    g_autofree char *name = g_strdup_printf("%.*s" SUFFIX, length, slot->name);
    struct function_candidate candidate = {.start = address, .size = stub->size, .name = name};
    return function_list_add(reader->list, &candidate, strlen(name));
}

static void add_stubs(struct plt_reader *reader, const struct elf_section *section)
{
    const Elf_Data *data = elf_sections_read(reader->sections, section);
    size_t size = data ? MIN(data->d_size, (size_t)MOST_SLOTS * LONGEST_STUB) : 0;
    for (size_t at = 0; at < size;) {
        uint8_t code[LONGEST_STUB] = {0};
        memcpy(code, (const uint8_t *)data->d_buf + at, MIN(sizeof code, size - at));
        uint64_t address = section->header.sh_addr + at;
        struct plt_stub stub;
        bool added =
            reader->machine->decode(reader, code, address, &stub) && add_stub(reader, address, &stub);
        at += added ? stub.size : reader->machine->alignment;
    }
}

void plt_add_entries(struct elf_sections *sections, const struct elf_symbol_section *dynamic_symbols,
                     struct function_list *list)
{
    static const char *const stub_sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct plt_reader reader = {.sections = sections, .dynamic_symbols = dynamic_symbols, .list = list};
    for (size_t i = 0; i < G_N_ELEMENTS(machines); i++)
        if (machines[i].id == sections->header.e_machine)
            reader.machine = &machines[i];
    if (!reader.machine)
        return;

    struct elf_section section;
    if (reader.machine->id == EM_386 && (elf_sections_find(sections, ".got.plt", &section) ||
                                         elf_sections_find(sections, ".got", &section))) {
        reader.got_address = section.header.sh_addr;
        reader.got = elf_sections_read(sections, &section);
    }
    reader.slots = g_array_new(FALSE, FALSE, sizeof(struct slot));
    read_slots(&reader);
    for (size_t i = 0; i < G_N_ELEMENTS(stub_sections); i++)
        if (elf_sections_find(sections, stub_sections[i], &section))
            add_stubs(&reader, &section);
    g_array_unref(reader.slots);
}
