#include "symbols/dwarf/namer.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/debug_namesakes.h"
#include "symbols/dwarf/place_list.h"
#include "symbols/elf/demangle.h"
#include "symbols/elf/qualifiers.h"

enum {
    NAME_CHUNK_SIZE = 64 * 1024
};

struct namer {
    const struct namer_task *task;
    char *binary_name;
    struct debug_file *debug_file;      /* may be NULL */
    struct symbol_table *debug_symbols; /* NULL until the saved ones lack something */
    struct debug_info *debug_info;      /* may be NULL */
    struct debug_namesakes *namesakes;  /* with the debug information */
    GHashTable *places;                 /* by the address of a symbol's or a DIE's name */
    GHashTable *inlined_places;         /* likewise, for inlined functions */
    GStringChunk *strings;
};

static const struct place unknown_place = {.function = "[unknown]", .linkage = "[unknown]"};

static void add_to_table(void *table, const struct symbol *symbol)
{
    symbol_table_add(table, symbol);
}

/* NULL unless a symbol with a name covers the address. */
static const struct symbol *named_symbol(struct namer *namer, uint64_t address)
{
    const struct symbol *symbol = symbol_table_find(namer->task->source->symbols, address);
    /* The saved symbols are incomplete when the recorder was killed. */
    if (namer->debug_file && (!symbol || (!symbol->name[0] && namer->debug_file->has_symtab))) {
        if (!namer->debug_symbols) {
            namer->debug_symbols = symbol_table_new();
            elf_symbols_read(namer->debug_file->descriptor, add_to_table, namer->debug_symbols);
        }
        symbol = symbol_table_find(namer->debug_symbols, address);
    }
    return symbol && symbol->name[0] ? symbol : NULL;
}

static const char *symbol_name(struct namer *namer, uint64_t address)
{
    const struct symbol *symbol = named_symbol(namer, address);
    return symbol ? symbol->name : NULL;
}

static struct place *place_named(struct namer *namer, const char *name)
{
    struct place *place = g_hash_table_lookup(namer->places, name);
    if (place)
        return place;
    const struct naming_source *source = namer->task->source;
    struct symbol_table *neighbours = NULL;
    if (source->kind == BINARY_ELF)
        neighbours = namer->debug_symbols ? namer->debug_symbols : source->symbols;
    /* A JIT's names are free text, such as "LazyCompile:~f /app/part.1.js". */
    g_autofree char *linkage =
        source->kind == BINARY_JIT ? g_strdup(name) : demangle_base_name(name, neighbours);
    g_autofree char *function = namer->task->demangles ? demangle(linkage, neighbours) : g_strdup(linkage);

    place = g_new0(struct place, 1);
    place->function = g_string_chunk_insert_const(namer->strings, function);
    place->linkage = g_string_chunk_insert_const(namer->strings, linkage);
    g_hash_table_insert(namer->places, (char *)name, place);
    return place;
}

static struct place nameless_place(struct namer *namer, uint64_t start)
{
    g_autofree char *text = g_strdup_printf("%s+0x%" PRIx64, namer->binary_name, start);
    const char *name = g_string_chunk_insert_const(namer->strings, text);
    return (struct place){.function = name, .linkage = name};
}

static struct place real_function(struct namer *namer, uint64_t address, const char *debug_name)
{
    const char *name = symbol_name(namer, address);
    if (name || debug_name)
        return *place_named(namer, name ? name : debug_name);
    if (namer->task->source->kind != BINARY_ELF)
        return unknown_place;

    const struct symbol *range = symbol_table_find(namer->task->source->symbols, address);
    if (!range && namer->debug_symbols)
        range = symbol_table_find(namer->debug_symbols, address);
    uint64_t start = range ? range->start : address;
    /* A signal handler returns to the very start of libc's trampoline, so one less lies before its symbol. */
    const char *next = start == address ? symbol_name(namer, address + 1) : NULL;
    return g_strcmp0(next, "__restore_rt") == 0 ? *place_named(namer, next) : nameless_place(namer, start);
}

/* Linkers fold identical functions, so the symbol of a copy may be another function's. */
static bool could_be_named(const char *short_name, const struct place *copy)
{
    g_autofree char *stem = g_strndup(short_name, strcspn(short_name, "<"));
    return strstr(copy->function, stem) || g_str_has_suffix(short_name, copy->function);
}

/* The symbol of a copy that was not inlined is the better name: it is public, and has C++'s parameters. */
static struct place inlined_function(struct namer *namer, const struct debug_frame *frame)
{
    if (!frame->name)
        return unknown_place;
    struct place *place = g_hash_table_lookup(namer->inlined_places, frame->name);
    if (place)
        return *place;
    bool is_mangled = g_str_has_prefix(frame->name, "_Z") || g_str_has_prefix(frame->name, "_R");
    const char *copy_name =
        frame->copy_address && !is_mangled ? symbol_name(namer, frame->copy_address) : NULL;
    place = copy_name ? place_named(namer, copy_name) : NULL;
    if (!place || !frame->short_name || !could_be_named(frame->short_name, place))
        place = place_named(namer, frame->name);
    g_hash_table_insert(namer->inlined_places, (char *)frame->name, place);
    return *place;
}

/* A definition knows the copies in all units, so its name is the same wherever it was inlined. */
static struct place defined_function(struct namer *namer, const struct definition *definition)
{
    uint64_t copy = definition->copies->len ? g_array_index(definition->copies, uint64_t, 0) : 0;
    return inlined_function(namer, &(struct debug_frame){.name = definition->name,
                                                         .short_name = definition->short_name,
                                                         .copy_address = copy});
}

static const char *name_of_definition(void *namer, const struct definition *definition)
{
    return defined_function(namer, definition).function;
}

static const char *qualifier_at(void *namer, uint64_t address)
{
    const struct symbol *symbol = named_symbol(namer, address);
    return symbol ? symbol->module : "";
}

static bool has_qualifier_at(void *namer, uint64_t address)
{
    return qualifier_at(namer, address)[0];
}

static bool has_symbol(void *context, const char *name)
{
    const struct namer *namer = context;
    return symbol_table_has_name(namer->task->source->symbols, name);
}

/* DWARF knows better than the symbols which copies are one function. */
static const char *qualifier_of(struct namer *namer, const struct debug_frame *frame,
                                const struct place *place, const uint64_t *real_address)
{
    if (frame->definition && name_of_definition(namer, frame->definition) == place->function)
        return debug_namesakes_qualifier(namer->namesakes, frame->definition);
    return real_address && namer->task->source->kind == BINARY_ELF ? qualifier_at(namer, *real_address) : "";
}

/* `real_address` is NULL for a function that was inlined. */
static struct place place_of(struct namer *namer, const struct debug_frame *frame,
                             const uint64_t *real_address)
{
    struct place place;
    if (real_address)
        place = real_function(namer, *real_address, frame->name);
    else
        place =
            frame->definition ? defined_function(namer, frame->definition) : inlined_function(namer, frame);
    const char *qualifier = qualifier_of(namer, frame, &place, real_address);
    if (qualifier[0]) {
        g_autofree char *name = qualified_name(place.function, qualifier);
        g_autofree char *linkage = qualified_name(place.linkage, qualifier);
        place.function = g_string_chunk_insert_const(namer->strings, name);
        place.linkage = g_string_chunk_insert_const(namer->strings, linkage);
    }
    place.file = frame->file;
    place.line = frame->line;
    return place;
}

static void add_places(struct namer *namer, size_t position, struct place_list *list)
{
    struct debug_frame frames[MOST_PLACES];
    struct place places[MOST_PLACES];
    size_t count =
        namer->debug_info ? debug_info_frames(namer->debug_info, position, frames, MOST_PLACES) : 0;
    if (count == 0)
        frames[count++] = (struct debug_frame){0};
    for (size_t i = 0; i < count; i++)
        places[i] = place_of(namer, &frames[i], i == 0 ? &namer->task->addresses[position] : NULL);
    place_list_add(list, places, count);
}

static void read_dwarf(struct namer *namer)
{
    const struct namer_task *task = namer->task;
    namer->debug_info = debug_info_read(namer->debug_file, task->source->path, task->addresses, task->count);
    const GPtrArray *definitions = debug_info_find_namesakes(namer->debug_info, has_qualifier_at, namer);
    namer->namesakes = debug_namesakes_new(
        definitions, &(struct namesake_symbols){name_of_definition, qualifier_at, has_symbol, namer});
}

static char *find_problem(const struct namer *namer)
{
    if (namer->debug_file && namer->debug_file->problem)
        return g_strdup(namer->debug_file->problem);
    return namer->debug_info ? debug_info_problem(namer->debug_info) : NULL;
}

GBytes *namer_run(const struct namer_task *task)
{
    struct namer namer = {
        .task = task,
        .binary_name = g_path_get_basename(task->source->path),
        .places = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .inlined_places = g_hash_table_new(NULL, NULL),
        .strings = g_string_chunk_new(NAME_CHUNK_SIZE),
    };
    if (task->search)
        namer.debug_file = debug_file_find(task->source->path, &task->source->identity, task->search);
    if (namer.debug_file && namer.debug_file->dwarf)
        read_dwarf(&namer);

    struct place_list *list = place_list_new();
    for (size_t position = 0; position < task->count; position++)
        add_places(&namer, position, list);
    g_autofree char *problem = find_problem(&namer);
    place_list_set_problem(list, problem);
    GBytes *packed = place_list_pack(list);

    g_string_chunk_free(namer.strings);
    g_hash_table_unref(namer.inlined_places);
    g_hash_table_unref(namer.places);
    debug_namesakes_free(namer.namesakes);
    debug_info_free(namer.debug_info);
    symbol_table_free(namer.debug_symbols);
    debug_file_free(namer.debug_file);
    g_free(namer.binary_name);
    return packed;
}
