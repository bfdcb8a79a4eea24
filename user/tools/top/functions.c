#include "tools/top/functions.h"

#include <inttypes.h>
#include <zlib.h>

#include "base/io.h"
#include "record/symbol_writer.h"
#include "symbols/binary_entry.h"
#include "symbols/elf/debug_link.h"
#include "symbols/elf/demangle.h"
#include "symbols/elf/qualifiers.h"
#include "symbols/elf/symbol_reader.h"

enum {
    FUNCTIONS_MOST = 8192,
    FUNCTIONS_KEPT = FUNCTIONS_MOST / 2,
    /* Of the kernel or of a JIT, which may make new code for ever. */
    GROWING_SYMBOLS_MOST = 1 << 20,
    /* The news that a binary is gone may be read this far ahead of its last samples. */
    PIECES_OF_GRACE = 3,
};

struct named_binary {
    enum binary_kind kind;
    char *name;
    struct symbol_table *symbols;
    size_t symbol_count;
    struct file_identity identity;
    struct symbol_table *debug_symbols; /* NULL until the others lack a name */
    GHashTable *functions;              /* by address; only within an interval */
    unsigned pieces_left;               /* 0 while it is mapped */
};

struct functions {
    GHashTable *binaries; /* by id */
    GHashTable *by_key;
    GHashTable *set_aside; /* self_ever, by the digest of a key */
};

static void free_binary(void *pointer)
{
    struct named_binary *binary = pointer;
    g_free(binary->name);
    symbol_table_free(binary->symbols);
    g_clear_pointer(&binary->debug_symbols, symbol_table_free);
    g_hash_table_unref(binary->functions);
    g_free(binary);
}

static void free_function(void *pointer)
{
    struct top_function *function = pointer;
    g_free(function->name);
    g_free(function->binary);
    g_free(function);
}

static struct named_binary *add_binary(struct functions *functions, uint64_t id, enum binary_kind kind,
                                       const char *path)
{
    struct named_binary *binary = g_new(struct named_binary, 1);
    *binary = (struct named_binary){kind, g_path_get_basename(path), symbol_table_new(),
                                    .functions = g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(functions->binaries, GSIZE_TO_POINTER(id), binary);
    return binary;
}

static struct named_binary *find_binary(const struct functions *functions, uint64_t id)
{
    return g_hash_table_lookup(functions->binaries, GSIZE_TO_POINTER(id));
}

struct functions *functions_new(void)
{
    struct functions *functions = g_new(struct functions, 1);
    functions->binaries = g_hash_table_new_full(NULL, NULL, NULL, free_binary);
    functions->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_function);
    functions->set_aside = g_hash_table_new(NULL, NULL);
    add_binary(functions, BINARY_ID_KERNEL, BINARY_KERNEL, "[kernel]");
    return functions;
}

void functions_free(struct functions *functions)
{
    g_hash_table_unref(functions->binaries);
    g_hash_table_unref(functions->by_key);
    g_hash_table_unref(functions->set_aside);
    g_free(functions);
}

static void add_symbol(struct named_binary *binary, const struct journal_entry *entry)
{
    if (binary->kind != BINARY_ELF && binary->symbol_count >= GROWING_SYMBOLS_MOST)
        return;
    binary->symbol_count++;
    symbol_table_add(binary->symbols,
                     &(struct symbol){zigzag_decode(entry_field(entry, SYMBOL_START)),
                                      entry_field(entry, SYMBOL_SIZE), entry->texts[0], entry->texts[1]});
}

void functions_read(struct functions *functions, const struct journal_entry *entry)
{
    G_STATIC_ASSERT((int)BINARY_ID == (int)SYMBOL_BINARY);
    struct named_binary *binary = find_binary(functions, entry_field(entry, BINARY_ID));
    if (entry->kind == ENTRY_BINARY) {
        binary = add_binary(functions, entry_field(entry, BINARY_ID), entry_field(entry, BINARY_KIND),
                            entry->texts[0]);
        binary->identity = binary_entry_identity(entry);
    } else if (binary && entry->kind == ENTRY_SYMBOL) {
        add_symbol(binary, entry);
    } else if (binary && entry->kind == ENTRY_SYMBOLS_VOID && entry_field(entry, VOID_IS_UNMAPPED)) {
        binary->pieces_left = PIECES_OF_GRACE;
    } else if (binary && entry->kind == ENTRY_SYMBOLS_VOID) {
        symbol_table_free(binary->symbols);
        binary->symbols = symbol_table_new();
    }
}

static char *key_of(const char *name, const char *binary)
{
    return g_strconcat(binary, "/", name, NULL);
}

/* 64 bits, where a C++ name may take kilobytes. */
static void *digest_of(const char *key)
{
    return GSIZE_TO_POINTER((uint64_t)g_str_hash(key) << 32 | crc32_z(0, (const Bytef *)key, strlen(key)));
}

/* Takes over the name. */
static struct top_function *intern(struct functions *functions, char *name, const char *binary)
{
    char *key = key_of(name, binary);
    struct top_function *function = g_hash_table_lookup(functions->by_key, key);
    if (function) {
        g_free(key);
        g_free(name);
        return function;
    }
    function = g_new(struct top_function, 1);
    void *earlier = NULL;
    g_hash_table_steal_extended(functions->set_aside, digest_of(key), NULL, &earlier);
    *function = (struct top_function){
        .name = name, .binary = g_strdup(binary), .self_ever = GPOINTER_TO_SIZE(earlier)};
    g_hash_table_insert(functions->by_key, key, function);
    return function;
}

static void add_to_table(void *table, const struct symbol *symbol)
{
    symbol_table_add(table, symbol);
}

/* Only from where root installs them, since this process may be privileged. */
static struct symbol_table *read_debug_symbols(const struct file_identity *identity)
{
    struct symbol_table *table = symbol_table_new();
    g_autofree char *path = NULL;
    AUTO_CLOSE int file = debug_link_open(
        &(struct debug_link_request){.binary = -1, .identity = identity, .directory = SYSTEM_DEBUG_DIRECTORY},
        &path);
    if (file >= 0)
        symbol_reader_elf(file, add_to_table, table, NULL);
    return table;
}

static const struct symbol *find_symbol(struct named_binary *binary, uint64_t address)
{
    const struct symbol *symbol = symbol_table_find(binary->symbols, address);
    if (binary->kind != BINARY_ELF || (symbol && symbol->name[0]))
        return symbol;
    if (!binary->debug_symbols)
        binary->debug_symbols = read_debug_symbols(&binary->identity);
    const struct symbol *hidden = symbol_table_find(binary->debug_symbols, address);
    return hidden ? hidden : symbol;
}

static char *name_of(const struct named_binary *binary, const struct symbol *symbol)
{
    if (binary->kind == BINARY_JIT)
        return g_strdup(symbol->name);
    g_autofree char *base = demangle_base_name(symbol->name, binary->symbols);
    return qualified_name(base, binary->kind == BINARY_ELF ? symbol->module : NULL);
}

static struct top_function *name_address(struct functions *functions, struct named_binary *binary,
                                         uint64_t address)
{
    const struct symbol *symbol = find_symbol(binary, address);
    g_autofree char *module = binary->kind == BINARY_KERNEL && symbol && symbol->module[0]
                                  ? g_strconcat("[", symbol->module, "]", NULL)
                                  : NULL;
    char *name = NULL;
    if (symbol && symbol->name[0])
        name = name_of(binary, symbol);
    else if (binary->kind == BINARY_ELF)
        name = g_strdup_printf("%s+0x%" PRIx64, binary->name, symbol ? symbol->start : address);
    else
        name = g_strdup("[unknown]");
    return intern(functions, name, module ? module : binary->name);
}

struct top_function *functions_find(struct functions *functions, struct frame frame)
{
    struct named_binary *binary = find_binary(functions, frame.binary);
    if (!binary)
        return intern(functions, g_strdup(frame.binary == BINARY_ID_TRUNCATED ? "[truncated]" : "[unknown]"),
                      "");
    struct top_function *function = g_hash_table_lookup(binary->functions, GSIZE_TO_POINTER(frame.address));
    if (!function)
        g_hash_table_insert(binary->functions, GSIZE_TO_POINTER(frame.address),
                            function = name_address(functions, binary, frame.address));
    return function;
}

GList *functions_list(const struct functions *functions)
{
    return g_hash_table_get_values(functions->by_key);
}

static gboolean has_expired(G_GNUC_UNUSED void *id, void *value, G_GNUC_UNUSED void *unused)
{
    struct named_binary *binary = value;
    return binary->pieces_left && --binary->pieces_left == 0;
}

void functions_end_piece(struct functions *functions)
{
    g_hash_table_foreach_remove(functions->binaries, has_expired, NULL);
}

static void forget_addresses(G_GNUC_UNUSED void *id, void *binary, G_GNUC_UNUSED void *unused)
{
    g_hash_table_remove_all(((struct named_binary *)binary)->functions);
}

static gboolean reset_or_drop(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *unused)
{
    struct top_function *function = value;
    function->self = function->total = 0;
    return function->self_ever == 0;
}

static int compare_weights(const void *one, const void *other)
{
    uint64_t first = ((const struct top_function *)one)->self_ever;
    uint64_t second = ((const struct top_function *)other)->self_ever;
    return (first < second) - (first > second);
}

void functions_end_interval(struct functions *functions)
{
    g_hash_table_foreach(functions->binaries, forget_addresses, NULL);
    g_hash_table_foreach_remove(functions->by_key, reset_or_drop, NULL);
    if (g_hash_table_size(functions->by_key) <= FUNCTIONS_MOST)
        return;
    g_autoptr(GList) all = g_list_sort(functions_list(functions), compare_weights);
    for (const GList *link = g_list_nth(all, FUNCTIONS_KEPT); link; link = link->next) {
        const struct top_function *function = link->data;
        g_autofree char *key = key_of(function->name, function->binary);
        g_hash_table_insert(functions->set_aside, digest_of(key), GSIZE_TO_POINTER(function->self_ever));
        g_hash_table_remove(functions->by_key, key);
    }
}
