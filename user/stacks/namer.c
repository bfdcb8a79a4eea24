#include "stacks/namer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "stacks/debug_info.h"
#include "stacks/demangle.h"
#include "stacks/place_list.h"

enum {
    NAME_CHUNK_SIZE = 64 * 1024
};

struct namer {
    const struct namer_task *task;
    char *binary_name;
    struct debug_file *debug_file;      /* may be NULL */
    struct symbol_table *debug_symbols; /* NULL until the saved ones lack something */
    struct debug_info *debug_info;      /* may be NULL */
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
static const char *symbol_name(struct namer *namer, uint64_t address)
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
    return symbol && symbol->name[0] ? symbol->name : NULL;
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

static void add_places(struct namer *namer, size_t position, struct place_list *list)
{
    struct debug_frame frames[MOST_PLACES];
    struct place places[MOST_PLACES];
    size_t count =
        namer->debug_info ? debug_info_frames(namer->debug_info, position, frames, MOST_PLACES) : 0;
    if (count == 0)
        frames[count++] = (struct debug_frame){0};
    for (size_t i = 0; i < count; i++) {
        places[i] = i == 0 ? real_function(namer, namer->task->addresses[position], frames[i].name)
                           : inlined_function(namer, &frames[i]);
        places[i].file = frames[i].file;
        places[i].line = frames[i].line;
    }
    place_list_add(list, places, count);
}

/* libdw opens whatever path a unit gives for its .dwo file. As root, that could be a device. */
static struct debug_info *read_as_owner(const struct debug_file *file, const struct namer_task *task)
{
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        return NULL;
    gid_t group = (gid_t)setfsgid(status.st_gid);
    uid_t user = (uid_t)setfsuid(status.st_uid);
    struct debug_info *info = debug_info_read(file->dwarf, task->addresses, task->count);
    setfsuid(user);
    setfsgid(group);
    return info;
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
        namer.debug_info = read_as_owner(namer.debug_file, task);

    struct place_list *list = place_list_new();
    for (size_t position = 0; position < task->count; position++)
        add_places(&namer, position, list);
    GBytes *packed = place_list_pack(list);

    g_string_chunk_free(namer.strings);
    g_hash_table_unref(namer.inlined_places);
    g_hash_table_unref(namer.places);
    debug_info_free(namer.debug_info);
    symbol_table_free(namer.debug_symbols);
    debug_file_free(namer.debug_file);
    g_free(namer.binary_name);
    return packed;
}
