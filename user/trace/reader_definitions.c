/* The global definitions. OTF2 defines everything before its use; holding to that rules out cycles too. */
#include <math.h>
#include <string.h>

#include "base/message.h"
#include "format/wait_names.h"
#include "trace/reader_guard.h"
#include "trace/reader_lo2s.h"
#include "trace/reader_loading.h"

static const char *const attribute_names[ROLE_COUNT] = {
    [ROLE_PID] = "pid",
    [ROLE_TID] = "tid",
    [ROLE_PROCESS] = "process",
    [ROLE_COMM] = "comm",
    [ROLE_PROCESS_COMM] = "process_comm",
    [ROLE_EXIT_STATUS] = "exit_status",
    [ROLE_PERIOD] = "period",
    [ROLE_CPU_TIME] = "cpu_time",
    [ROLE_CONTAINER] = "container",
};

static const char *const state_names[THREAD_STATE_COUNT] = {
    [THREAD_RUNNABLE] = RUNNABLE_REGION,
    [THREAD_SLEEPING] = SLEEPING_REGION,
    [THREAD_BLOCKED] = BLOCKED_REGION,
};

static int position_of(const char *name, const char *const *names, int count, int otherwise)
{
    for (int i = 0; i < count; i++)
        if (g_strcmp0(name, names[i]) == 0)
            return i;
    return otherwise;
}

static OTF2_CallbackCode on_clock(void *data, uint64_t ticks_per_second, uint64_t offset, uint64_t length,
                                  uint64_t date)
{
    struct reader *reader = ((struct loading *)data)->reader;
    reader->ticks_per_second = ticks_per_second;
    reader->first_tick = offset;
    reader->length_ticks = length;
    reader->trace.date_ns = date == OTF2_UNDEFINED_TIMESTAMP ? 0 : date;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_string(void *data, OTF2_StringRef id, const char *text)
{
    struct loading *loading = data;
    return loading_define(loading, ID_STRING, id, g_string_chunk_insert(loading->reader->strings, text));
}

static OTF2_CallbackCode on_attribute(void *data, OTF2_AttributeRef id, OTF2_StringRef name,
                                      OTF2_StringRef description G_GNUC_UNUSED, OTF2_Type type G_GNUC_UNUSED)
{
    const char *text = loading_find_string(data, name);
    g_hash_table_insert(((struct loading *)data)->reader->attributes, (char *)text, GUINT_TO_POINTER(id));
    int role = position_of(text, attribute_names, ROLE_COUNT, ROLE_OTHER);
    return loading_define(data, ID_ATTRIBUTE, id, GUINT_TO_POINTER(role));
}

static OTF2_CallbackCode on_region(void *data, OTF2_RegionRef id, OTF2_StringRef name,
                                   OTF2_StringRef canonical_name G_GNUC_UNUSED,
                                   OTF2_StringRef description G_GNUC_UNUSED, OTF2_RegionRole role,
                                   OTF2_Paradigm paradigm, OTF2_RegionFlag flags G_GNUC_UNUSED,
                                   OTF2_StringRef file, uint32_t first_line G_GNUC_UNUSED,
                                   uint32_t last_line G_GNUC_UNUSED)
{
    struct loading *loading = data;
    GPtrArray *regions = loading->reader->trace.regions;
    struct trace_region region = {
        .index = regions->len,
        .name = loading_find_string(loading, name),
        .binary = "",
        .file = loading_find_string(loading, file),
        .paradigm = paradigm == OTF2_PARADIGM_MPI      ? TRACE_PARADIGM_MPI
                    : paradigm == OTF2_PARADIGM_OPENMP ? TRACE_PARADIGM_OPENMP
                                                       : TRACE_PARADIGM_OTHER,
        .role = role,
        .is_sampled = paradigm == OTF2_PARADIGM_SAMPLING,
    };
    region.state = position_of(region.name, state_names, THREAD_STATE_COUNT, THREAD_RUNNING);
    return loading_define(loading, ID_REGION, id, append_copy(regions, &region, sizeof(region)));
}

static OTF2_CallbackCode on_group(void *data, OTF2_GroupRef id, OTF2_StringRef name, OTF2_GroupType type,
                                  OTF2_Paradigm paradigm, OTF2_GroupFlag flags, uint32_t member_count,
                                  const uint64_t *members)
{
    struct loading *loading = data;
    const char *binary =
        g_string_chunk_insert_const(loading->reader->strings, loading_find_string(loading, name));
    if (paradigm == OTF2_PARADIGM_MPI)
        loading_add_mpi_group(loading, id, type, flags, member_count, members);
    for (uint32_t i = 0; type == OTF2_GROUP_TYPE_REGIONS && i < member_count && !loading->fault; i++) {
        struct trace_region *region =
            loading_find(loading, ID_REGION, MIN(members[i], OTF2_UNDEFINED_REGION));
        if (region)
            region->binary = binary;
    }
    if (type == OTF2_GROUP_TYPE_REGIONS && loading->reader->lo2s && !loading->fault)
        lo2s_add_region_group(loading->reader, binary, paradigm, member_count, members);
    return loading_outcome(loading);
}

static OTF2_CallbackCode on_source(void *data, OTF2_SourceCodeLocationRef id, OTF2_StringRef file,
                                   uint32_t line)
{
    struct loading *loading = data;
    struct trace_source source = {loading_find_string(loading, file), line};
    source.file = g_string_chunk_insert_const(loading->reader->strings, source.file);
    uint32_t *slot = pair_map_claim(&loading->sources, (uintptr_t)source.file, line);
    if (!*slot) {
        append_copy(loading->reader->owned, &source, sizeof source);
        *slot = loading->reader->owned->len;
    }
    return loading_define(loading, ID_SOURCE, id, loading->reader->owned->pdata[*slot - 1]);
}

static OTF2_CallbackCode on_context(void *data, OTF2_CallingContextRef id, OTF2_RegionRef region,
                                    OTF2_SourceCodeLocationRef source, OTF2_CallingContextRef parent)
{
    struct loading *loading = data;
    struct trace *trace = &loading->reader->trace;
    struct trace_context *context = &trace->contexts[trace->context_count++];
    *context = (struct trace_context){
        .region = loading_find(loading, ID_REGION, region),
        .parent = parent == OTF2_UNDEFINED_CALLING_CONTEXT ? NULL : loading_find(loading, ID_CONTEXT, parent),
        .source =
            source == OTF2_UNDEFINED_SOURCE_CODE_LOCATION ? NULL : loading_find(loading, ID_SOURCE, source),
        .offset = TRACE_NO_OFFSET,
    };
    return loading_define(loading, ID_CONTEXT, id, context);
}

static OTF2_CallbackCode on_context_property(void *data, OTF2_CallingContextRef id, OTF2_StringRef name,
                                             OTF2_Type type, OTF2_AttributeValue value)
{
    struct trace_context *context = loading_find(data, ID_CONTEXT, id);
    if (context && type == OTF2_TYPE_UINT64 && g_str_equal(loading_find_string(data, name), "offset"))
        context->offset = value.uint64;
    return loading_outcome(data);
}

static OTF2_CallbackCode on_generator(void *data, OTF2_InterruptGeneratorRef id, OTF2_StringRef name,
                                      OTF2_InterruptGeneratorMode mode, OTF2_Base base, int64_t exponent,
                                      uint64_t period)
{
    struct loading *loading = data;
    struct trace_generator generator = {
        .event = loading_find_string(loading, name),
        .period = period,
        .counts_time = mode == OTF2_INTERRUPT_GENERATOR_MODE_TIME,
        .unit = pow(base == OTF2_BASE_BINARY ? 2 : 10, (double)exponent),
    };
    if (generator.unit < 0x1p-64 || generator.unit > 0x1p64)
        loading->fault = "is damaged: a sampling period has an impossible unit";
    return loading_define(loading, ID_GENERATOR, id,
                          append_copy(loading->reader->trace.generators, &generator, sizeof(generator)));
}

static void register_callbacks(struct loading *loading, OTF2_GlobalDefReader *file)
{
    OTF2_GlobalDefReaderCallbacks *callbacks = OTF2_GlobalDefReaderCallbacks_New();
    OTF2_GlobalDefReaderCallbacks_SetClockPropertiesCallback(callbacks, on_clock);
    OTF2_GlobalDefReaderCallbacks_SetStringCallback(callbacks, on_string);
    OTF2_GlobalDefReaderCallbacks_SetAttributeCallback(callbacks, on_attribute);
    OTF2_GlobalDefReaderCallbacks_SetSourceCodeLocationCallback(callbacks, on_source);
    OTF2_GlobalDefReaderCallbacks_SetCallingContextPropertyCallback(callbacks, on_context_property);
    OTF2_GlobalDefReaderCallbacks_SetRegionCallback(callbacks, on_region);
    OTF2_GlobalDefReaderCallbacks_SetGroupCallback(callbacks, on_group);
    OTF2_GlobalDefReaderCallbacks_SetCallingContextCallback(callbacks, on_context);
    OTF2_GlobalDefReaderCallbacks_SetInterruptGeneratorCallback(callbacks, on_generator);
    loading_add_place_callbacks(callbacks);
    loading_add_measure_callbacks(callbacks);
    OTF2_Reader_RegisterGlobalDefCallbacks(loading->reader->otf2, file, callbacks, loading);
    OTF2_GlobalDefReaderCallbacks_Delete(callbacks);
}

/* NULL, or what is wrong with the file. */
static const char *read_file(struct reader *reader, uint64_t file_size)
{
    uint64_t expected = 0;
    OTF2_Reader_GetNumberOfGlobalDefinitions(reader->otf2, &expected);
    if (expected > MIN(file_size, UINT32_MAX - GUARD_BATCH))
        return "is cut or damaged";
    /* Room for all that the loop below can read, so that contexts never move. Untouched pages cost nothing.
     */
    reader->trace.contexts = g_try_new(struct trace_context, expected + GUARD_BATCH);
    if (!reader->trace.contexts)
        return "does not fit in memory";
    OTF2_GlobalDefReader *file = OTF2_Reader_GetGlobalDefReader(reader->otf2);
    if (!file)
        return "is cut or damaged";

    g_autoptr(GHashTable) locations = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    struct loading loading = {.reader = reader, .locations = locations, .nodes = nodes};
    register_callbacks(&loading, file);
    bool is_whole = guard_read_definitions(reader->otf2, file, expected);
    pair_map_clear(&loading.sources);
    if (loading.fault)
        return loading.fault;
    if (!is_whole)
        return "is cut or damaged";
    loading_finish_places(&loading);
    return reader->ticks_per_second ? NULL : "defines no clock";
}

bool reader_load_definitions(struct reader *reader, GError **error)
{
    reader->strings = g_string_chunk_new(1 << 16);
    reader->trace.regions = g_ptr_array_new_with_free_func(g_free);
    reader->trace.generators = g_ptr_array_new_with_free_func(g_free);
    reader->trace.locations = g_ptr_array_new_with_free_func(g_free);
    reader->trace.metrics = g_ptr_array_new_with_free_func(g_free);
    reader->trace.handles = g_ptr_array_new_with_free_func(g_free);
    reader->trace.hosts = g_ptr_array_new();
    reader->trace.comms = g_ptr_array_new_with_free_func(g_free);
    reader->trace.warnings = g_ptr_array_new();
    reader->owned = g_ptr_array_new_with_free_func(g_free);
    reader->attributes = g_hash_table_new(g_str_hash, g_str_equal);
    for (int kind = 0; kind < ID_KIND_COUNT; kind++)
        reader->ids[kind] = (struct id_table){g_ptr_array_new(), g_hash_table_new(NULL, NULL)};

    g_autofree char *path = g_strconcat(reader->stem, ".def", NULL);
    guard_begin(path);
    uint64_t size = 0;
    const char *fault = reader_check_file(path, &size);
    if (!fault)
        fault = read_file(reader, size);
    if (fault)
        return fail(error, "cannot read %s: it %s.", path, fault);
    reader->trace.length_ns = reader_ticks_to_ns(reader, reader->length_ticks);
    return true;
}

void reader_free_definitions(struct reader *reader)
{
    if (!reader->strings)
        return;
    for (int kind = 0; kind < ID_KIND_COUNT; kind++) {
        g_ptr_array_unref(reader->ids[kind].dense);
        g_hash_table_unref(reader->ids[kind].sparse);
    }
    g_ptr_array_unref(reader->trace.regions);
    g_free(reader->trace.contexts);
    g_ptr_array_unref(reader->trace.generators);
    g_ptr_array_unref(reader->trace.locations);
    g_ptr_array_unref(reader->trace.metrics);
    g_ptr_array_unref(reader->trace.handles);
    g_ptr_array_unref(reader->trace.hosts);
    g_ptr_array_unref(reader->trace.comms);
    g_ptr_array_unref(reader->trace.warnings);
    g_ptr_array_unref(reader->owned);
    g_hash_table_unref(reader->attributes);
    g_string_chunk_free(reader->strings);
}
