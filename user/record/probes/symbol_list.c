#include "record/probes/symbol_list.h"

#include <string.h>

#include "symbols/dwarf/debug_file.h"
#include "symbols/elf/demangle.h"

enum {
    VERSION_HIDDEN = 0x8000,
    CHUNK_BYTES = 65536,
};

struct versions {
    Elf_Data *of_symbols;
    GHashTable *names; /* by index */
};

static char *keep(struct symbol_list *list, const Elf_Data *strings, size_t offset)
{
    size_t length = 0;
    const char *string = elf_string_at(strings, offset, &length);
    return g_string_chunk_insert_len(list->strings, string, (gssize)length);
}

static void read_versions(struct symbol_list *list, struct elf_sections *sections, struct versions *versions)
{
    struct elf_section section;
    struct elf_symbol_section table;
    if (!elf_sections_find_type(sections, SHT_GNU_versym, &section) ||
        !elf_sections_read_symbols(sections, SHT_GNU_verdef, &table))
        return;
    versions->of_symbols = elf_sections_read(sections, &section);
    GElf_Verdef version;
    GElf_Verdaux name;
    for (uint64_t at = 0; at < INT_MAX && gelf_getverdef(table.symbols, (int)at, &version);
         at += version.vd_next) {
        if (!(version.vd_flags & VER_FLG_BASE) &&
            gelf_getverdaux(table.symbols, (int)(at + version.vd_aux), &name))
            g_hash_table_insert(versions->names, GUINT_TO_POINTER(version.vd_ndx),
                                keep(list, table.strings, name.vda_name));
        if (!version.vd_next)
            break;
    }
}

/* .symtab has "name@OLD" and "name@@DEFAULT". Go's package paths may hold an at sign too. */
static void split_version(char *name, struct code_symbol *symbol)
{
    char *sign = strchr(name, '@');
    if (!sign || strchr(name, '/'))
        return;
    symbol->is_old_version = sign[1] != '@';
    symbol->version = sign + (symbol->is_old_version ? 1 : 2);
    *sign = '\0';
}

static bool add_table(struct symbol_list *list, const struct image *image, struct elf_sections *sections,
                      uint32_t table_type, const struct versions *versions)
{
    struct elf_symbol_section table;
    if (!elf_sections_read_symbols(sections, table_type, &table))
        return false;
    GElf_Sym entry;
    for (int i = 1; gelf_getsym(table.symbols, i, &entry); i++) {
        int type = GELF_ST_TYPE(entry.st_info);
        uint64_t offset = 0;
        if (entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS)
            continue;
        char *name = keep(list, table.strings, entry.st_name);
        /* Statics of several files may share a name, which then tells nothing. */
        if (type == STT_OBJECT) {
            size_t known = GPOINTER_TO_SIZE(g_hash_table_lookup(list->data, name));
            g_hash_table_insert(
                list->data, name,
                GSIZE_TO_POINTER(known && known != entry.st_value ? AMBIGUOUS_DATA : entry.st_value));
        }
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !name[0] ||
            !image_offset(image, entry.st_value, PF_X, &offset))
            continue;
        struct code_symbol symbol = {
            .address = entry.st_value,
            .size = entry.st_size,
            .name = name,
            .is_local = GELF_ST_BIND(entry.st_info) == STB_LOCAL,
            .is_indirect = type == STT_GNU_IFUNC,
            .is_label = type == STT_NOTYPE,
        };
        GElf_Versym version = 0;
        if (versions && gelf_getversym(versions->of_symbols, i, &version)) {
            symbol.version =
                g_hash_table_lookup(versions->names, GUINT_TO_POINTER(version & ~VERSION_HIDDEN));
            symbol.is_old_version = symbol.version && (version & VERSION_HIDDEN);
        }
        split_version(name, &symbol);
        list->is_go |= strcmp(name, "runtime.main") == 0;
        g_array_append_val(list->symbols, symbol);
    }
    return true;
}

static bool add_debug_file(struct symbol_list *list, const struct image *image, const char *path)
{
    struct file_identity identity;
    file_identity_read(image->file, &identity);
    struct debug_file *debug =
        debug_file_find(path, &identity, &(struct debug_search){SYSTEM_DEBUG_DIRECTORY, false});
    if (!debug)
        return false;
    struct elf_sections sections;
    bool found = elf_sections_open(&sections, debug->descriptor) &&
                 add_table(list, image, &sections, SHT_SYMTAB, NULL);
    elf_sections_close(&sections);
    debug_file_free(debug);
    return found;
}

static void add_hidden_function(void *context, const struct symbol *function)
{
    struct symbol_list *list = context;
    struct code_symbol symbol = {
        .address = function->start, .size = function->size, .is_local = true, .is_label = true};
    if (!function->name[0] || g_str_has_suffix(function->name, "@plt"))
        return;
    symbol.name = g_string_chunk_insert(list->strings, function->name);
    g_array_append_val(list->symbols, symbol);
}

static int compare_symbols(const void *one, const void *other)
{
    const struct code_symbol *first = one;
    const struct code_symbol *second = other;
    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return (first->size > second->size) - (first->size < second->size);
}

/* A resolver is no function of that name, whatever MiniDebugInfo's reader calls it. */
static void add_mini_debug_info(struct symbol_list *list, const struct image *image)
{
    g_autoptr(GHashTable) exported = g_hash_table_new(NULL, NULL);
    guint count = list->symbols->len;
    for (guint i = 0; i < count; i++)
        g_hash_table_add(exported,
                         GSIZE_TO_POINTER(g_array_index(list->symbols, struct code_symbol, i).address));
    elf_symbols_read(image->file, add_hidden_function, list);
    for (guint i = list->symbols->len; i-- > count;)
        if (g_hash_table_contains(
                exported, GSIZE_TO_POINTER(g_array_index(list->symbols, struct code_symbol, i).address)))
            g_array_remove_index_fast(list->symbols, i);
}

void symbol_list_read(struct symbol_list *list, struct image *image, const char *path)
{
    *list = (struct symbol_list){
        .symbols = g_array_new(FALSE, FALSE, sizeof(struct code_symbol)),
        .data = g_hash_table_new(g_str_hash, g_str_equal),
        .strings = g_string_chunk_new(CHUNK_BYTES),
    };
    struct versions versions = {.names = g_hash_table_new(NULL, NULL)};
    read_versions(list, &image->sections, &versions);
    add_table(list, image, &image->sections, SHT_DYNSYM, &versions);
    g_hash_table_unref(versions.names);
    list->is_stripped =
        !add_table(list, image, &image->sections, SHT_SYMTAB, NULL) && !add_debug_file(list, image, path);
    struct elf_section section;
    if (list->is_stripped && elf_sections_find(&image->sections, ".gnu_debugdata", &section))
        add_mini_debug_info(list, image);
    list->is_go |= elf_sections_find(&image->sections, ".go.buildinfo", &section);
    g_array_sort(list->symbols, compare_symbols);
}

void symbol_list_clear(struct symbol_list *list)
{
    g_array_unref(list->symbols);
    g_hash_table_unref(list->data);
    g_string_chunk_free(list->strings);
}

const struct code_symbol *symbol_list_find(const struct symbol_list *list, uint64_t address)
{
    guint low = 0;
    guint high = list->symbols->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(list->symbols, struct code_symbol, middle).address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct code_symbol *symbol =
        low ? &g_array_index(list->symbols, struct code_symbol, low - 1) : NULL;
    return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

bool symbol_is_cold_part(const struct symbol_list *list, const struct code_symbol *symbol)
{
    return !list->is_go && (g_str_has_suffix(symbol->name, ".cold") || strstr(symbol->name, ".cold."));
}

char *symbol_title(const struct symbol_list *list, const struct code_symbol *symbol)
{
    g_autofree char *base = list->is_go ? g_strdup(symbol->name) : demangle_base_name(symbol->name, NULL);
    g_autofree char *title = demangle(base, NULL);
    return symbol->is_old_version ? g_strconcat(title, "@", symbol->version, NULL) : g_steal_pointer(&title);
}

char *title_without_parameters(const char *title)
{
    const char *end = strrchr(title, ')');
    /* Go's main.(*T).Method has none. */
    if (!end || strpbrk(end, ".:>"))
        return g_strdup(title);
    for (int depth = 0; end > title; end--) {
        depth += (*end == ')') - (*end == '(');
        if (depth == 0)
            break;
    }
    char *name = g_strndup(title, (size_t)(end - title));
    char *tag = strstr(name, "[abi:");
    if (tag && g_str_has_suffix(name, "]"))
        *tag = '\0';
    return name;
}

char *title_as_written(const char *title)
{
    static const char anonymous[] = "(anonymous namespace)::";
    GString *name = g_string_new(NULL);
    for (int depth = 0; *title;) {
        size_t length = 1;
        bool is_kept = false;
        if (g_str_has_prefix(title, anonymous)) {
            length = strlen(anonymous);
        } else if (g_str_has_prefix(title, "[abi:") && strchr(title, ']')) {
            length = strcspn(title, "]") + 1;
        } else if (depth == 0 && g_str_has_prefix(title, "operator")) {
            length = strlen("operator") + strspn(title + strlen("operator"), "<>=-");
            is_kept = true;
        } else {
            depth += *title == '<';
            is_kept = depth == 0;
            depth -= depth > 0 && *title == '>';
        }
        if (is_kept)
            g_string_append_len(name, title, (gssize)length);
        title += length;
    }
    return g_strchomp(g_string_free(name, FALSE));
}
