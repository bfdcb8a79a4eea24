/* Every global definition into words. OTF2 defines everything before its use, which rules out cycles too. */
#include "tools/merge/digest.h"
#include "tools/merge/source.h"
#include "trace/reader_guard.h"

/* Keeps sums and differences of times within 63 bits. */
#define LONGEST_NS (UINT64_C(1) << 59)
#define LATEST_DATE_NS (UINT64_C(1) << 62)

struct definition_field {
    uint8_t space;
    uint64_t value;
};

#define PLAIN(value)                   \
    {                                  \
        SPACE_PLAIN, (uint64_t)(value) \
    }
#define TEXT(id)             \
    {                        \
        OTF2_TYPE_STRING, id \
    }
#define REF(type, id)        \
    {                        \
        OTF2_TYPE_##type, id \
    }
#define NODE(id)       \
    {                  \
        SPACE_NODE, id \
    }
#define TYPED(type, value)                                  \
    PLAIN(type),                                            \
    {                                                       \
        space_of_type(type), source_value_bits(type, value) \
    }

#define ADD(...)                                               \
    add_fields(data, (struct definition_field[]){__VA_ARGS__}, \
               G_N_ELEMENTS(((struct definition_field[]){__VA_ARGS__})))
#define DEFINE(kind, space, id, ...) (ADD(__VA_ARGS__), define(data, DEFINE_##kind, space, id))
#define DESCRIBE(kind, ...) DEFINE(kind, SPACE_PLAIN, 0, __VA_ARGS__)

/* libotf2 leaves the rest of the union as it finds it. */
uint64_t source_value_bits(OTF2_Type type, OTF2_AttributeValue value)
{
    switch (type) {
    case OTF2_TYPE_UINT8:
    case OTF2_TYPE_INT8:
        return value.uint8;
    case OTF2_TYPE_UINT16:
    case OTF2_TYPE_INT16:
        return value.uint16;
    case OTF2_TYPE_UINT64:
    case OTF2_TYPE_INT64:
    case OTF2_TYPE_DOUBLE:
    case OTF2_TYPE_LOCATION:
        return value.uint64;
    default:
        return value.uint32;
    }
}

static void add_fields(struct merge_source *source, const struct definition_field *fields, size_t count)
{
    guint first = source->words->len;
    g_array_set_size(source->words, first + count);
    g_byte_array_set_size(source->word_spaces, first + count);
    for (size_t i = 0; i < count; i++) {
        uint64_t word = fields[i].value;
        if (fields[i].space != SPACE_PLAIN) {
            word = source_find(source, fields[i].space, word);
            if (word == UNDEFINED && !id_is_undefined(fields[i].space, fields[i].value))
                source->fault = "is damaged: a definition refers to one that does not precede it";
        }
        g_array_index(source->words, uint64_t, first + i) = word;
        source->word_spaces->data[first + i] = fields[i].space;
    }
}

static void index_id(struct merge_source *source, uint8_t space, uint64_t id)
{
    GHashTable **sparse = &source->sparse_ids[space];
    size_t count = source_count(source, space);
    if (id_is_undefined(space, id) || source_find(source, space, id) != UNDEFINED)
        source->fault = "is damaged: an id is defined twice";
    if (!*sparse && id != count) {
        *sparse = g_hash_table_new(NULL, NULL);
        for (size_t i = 0; i < count; i++)
            g_hash_table_insert(*sparse, GSIZE_TO_POINTER(i), GSIZE_TO_POINTER(i + 1));
    }
    if (*sparse)
        g_hash_table_insert(*sparse, GSIZE_TO_POINTER(id), GSIZE_TO_POINTER(count + 1));
    g_array_append_val(source->spaces[space], source->definitions->len);
}

/* Of the words that were added since the last one. */
static OTF2_CallbackCode define(struct merge_source *source, enum definition_kind kind, uint8_t space,
                                uint64_t id)
{
    struct input_definition definition = {
        .kind = kind, .space = space, .index = source_count(source, space), .id = id};
    if (source->definitions->len) {
        const struct input_definition *last =
            &g_array_index(source->definitions, struct input_definition, source->definitions->len - 1);
        definition.first_word = last->first_word + last->word_count;
    }
    definition.word_count = source->words->len - definition.first_word;
    if (space != SPACE_PLAIN)
        index_id(source, space, id);
    g_array_append_val(source->definitions, definition);
    return source->fault ? OTF2_CALLBACK_INTERRUPT : OTF2_CALLBACK_SUCCESS;
}

static void add_salt(struct merge_source *source, uint8_t space, uint64_t id, OTF2_StringRef name,
                     uint64_t value)
{
    uint64_t index = source_find(source, space, id);
    uint64_t text = source_find(source, OTF2_TYPE_STRING, name);
    if (index != UNDEFINED && text != UNDEFINED)
        source_at(source, space, index)->salt +=
            digest_of_pair(source_at(source, OTF2_TYPE_STRING, text)->salt, value);
}

static OTF2_CallbackCode on_ClockProperties(void *data, uint64_t ticks_per_second, uint64_t offset,
                                            uint64_t length, uint64_t date)
{
    struct merge_source *source = data;
    source->ticks_per_second = ticks_per_second;
    source->first_tick = offset;
    source->length_ticks = length;
    source->date_ns = date < LATEST_DATE_NS ? date : 0;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_String(void *data, OTF2_StringRef id, const char *text)
{
    struct merge_source *source = data;
    struct digest digest = {0};
    digest_add_text(&digest, text);
    g_ptr_array_add(source->strings, g_string_chunk_insert(source->text, text));
    OTF2_CallbackCode outcome = define(source, DEFINE_STRING, OTF2_TYPE_STRING, id);
    source_at(source, OTF2_TYPE_STRING, source->strings->len - 1)->salt = digest.wide;
    return outcome;
}

static OTF2_CallbackCode on_Paradigm(void *data, OTF2_Paradigm paradigm, OTF2_StringRef name,
                                     OTF2_ParadigmClass class)
{
    return DESCRIBE(PARADIGM, PLAIN(paradigm), TEXT(name), PLAIN(class));
}

static OTF2_CallbackCode on_ParadigmProperty(void *data, OTF2_Paradigm paradigm,
                                             OTF2_ParadigmProperty property, OTF2_Type type,
                                             OTF2_AttributeValue value)
{
    return DESCRIBE(PARADIGM_PROPERTY, PLAIN(paradigm), PLAIN(property), TYPED(type, value));
}

static OTF2_CallbackCode on_IoParadigm(void *data, OTF2_IoParadigmRef id, OTF2_StringRef identification,
                                       OTF2_StringRef name, OTF2_IoParadigmClass class,
                                       OTF2_IoParadigmFlag flags, uint8_t count,
                                       const OTF2_IoParadigmProperty *properties, const OTF2_Type *types,
                                       const OTF2_AttributeValue *values)
{
    ADD(TEXT(identification), TEXT(name), PLAIN(class), PLAIN(flags));
    for (uint8_t i = 0; i < count; i++)
        ADD(PLAIN(properties[i]), TYPED(types[i], values[i]));
    return define(data, DEFINE_IO_PARADIGM, SPACE_IO_PARADIGM, id);
}

static OTF2_CallbackCode on_Attribute(void *data, OTF2_AttributeRef id, OTF2_StringRef name,
                                      OTF2_StringRef description, OTF2_Type type)
{
    return DEFINE(ATTRIBUTE, OTF2_TYPE_ATTRIBUTE, id, TEXT(name), TEXT(description), PLAIN(type));
}

static OTF2_CallbackCode on_Parameter(void *data, OTF2_ParameterRef id, OTF2_StringRef name,
                                      OTF2_ParameterType type)
{
    return DEFINE(PARAMETER, OTF2_TYPE_PARAMETER, id, TEXT(name), PLAIN(type));
}

static OTF2_CallbackCode on_SystemTreeNode(void *data, OTF2_SystemTreeNodeRef id, OTF2_StringRef name,
                                           OTF2_StringRef class, OTF2_SystemTreeNodeRef parent)
{
    return DEFINE(NODE, SPACE_NODE, id, TEXT(name), TEXT(class), NODE(parent));
}

static OTF2_CallbackCode on_SystemTreeNodeDomain(void *data, OTF2_SystemTreeNodeRef node,
                                                 OTF2_SystemTreeDomain domain)
{
    return DESCRIBE(NODE_DOMAIN, NODE(node), PLAIN(domain));
}

static OTF2_CallbackCode on_SystemTreeNodeProperty(void *data, OTF2_SystemTreeNodeRef node,
                                                   OTF2_StringRef name, OTF2_Type type,
                                                   OTF2_AttributeValue value)
{
    return DESCRIBE(NODE_PROPERTY, NODE(node), TEXT(name), TYPED(type, value));
}

static OTF2_CallbackCode on_LocationGroup(void *data, OTF2_LocationGroupRef id, OTF2_StringRef name,
                                          OTF2_LocationGroupType type, OTF2_SystemTreeNodeRef node,
                                          OTF2_LocationGroupRef creator)
{
    return DEFINE(LOCATION_GROUP, OTF2_TYPE_LOCATION_GROUP, id, TEXT(name), PLAIN(type), NODE(node),
                  REF(LOCATION_GROUP, creator));
}

static OTF2_CallbackCode on_LocationGroupProperty(void *data, OTF2_LocationGroupRef group,
                                                  OTF2_StringRef name, OTF2_Type type,
                                                  OTF2_AttributeValue value)
{
    return DESCRIBE(LOCATION_GROUP_PROPERTY, REF(LOCATION_GROUP, group), TEXT(name), TYPED(type, value));
}

static OTF2_CallbackCode on_Location(void *data, OTF2_LocationRef id, OTF2_StringRef name,
                                     OTF2_LocationType type, uint64_t event_count,
                                     OTF2_LocationGroupRef group)
{
    return DEFINE(LOCATION, OTF2_TYPE_LOCATION, id, TEXT(name), PLAIN(type), PLAIN(event_count),
                  REF(LOCATION_GROUP, group));
}

static OTF2_CallbackCode on_LocationProperty(void *data, OTF2_LocationRef location, OTF2_StringRef name,
                                             OTF2_Type type, OTF2_AttributeValue value)
{
    return DESCRIBE(LOCATION_PROPERTY, REF(LOCATION, location), TEXT(name), TYPED(type, value));
}

static OTF2_CallbackCode on_Region(void *data, OTF2_RegionRef id, OTF2_StringRef name,
                                   OTF2_StringRef canonical_name, OTF2_StringRef description,
                                   OTF2_RegionRole role, OTF2_Paradigm paradigm, OTF2_RegionFlag flags,
                                   OTF2_StringRef file, uint32_t first_line, uint32_t last_line)
{
    return DEFINE(REGION, OTF2_TYPE_REGION, id, TEXT(name), TEXT(canonical_name), TEXT(description),
                  PLAIN(role), PLAIN(paradigm), PLAIN(flags), TEXT(file), PLAIN(first_line),
                  PLAIN(last_line));
}

static OTF2_CallbackCode on_SourceCodeLocation(void *data, OTF2_SourceCodeLocationRef id, OTF2_StringRef file,
                                               uint32_t line)
{
    return DEFINE(LINE, OTF2_TYPE_SOURCE_CODE_LOCATION, id, TEXT(file), PLAIN(line));
}

static OTF2_CallbackCode on_CallingContext(void *data, OTF2_CallingContextRef id, OTF2_RegionRef region,
                                           OTF2_SourceCodeLocationRef line, OTF2_CallingContextRef parent)
{
    return DEFINE(CONTEXT, OTF2_TYPE_CALLING_CONTEXT, id, REF(REGION, region),
                  REF(SOURCE_CODE_LOCATION, line), REF(CALLING_CONTEXT, parent));
}

static OTF2_CallbackCode on_CallingContextProperty(void *data, OTF2_CallingContextRef context,
                                                   OTF2_StringRef name, OTF2_Type type,
                                                   OTF2_AttributeValue value)
{
    if (space_of_type(type) == SPACE_PLAIN)
        add_salt(data, OTF2_TYPE_CALLING_CONTEXT, context, name, source_value_bits(type, value));
    return DESCRIBE(CONTEXT_PROPERTY, REF(CALLING_CONTEXT, context), TEXT(name), TYPED(type, value));
}

static OTF2_CallbackCode on_InterruptGenerator(void *data, OTF2_InterruptGeneratorRef id, OTF2_StringRef name,
                                               OTF2_InterruptGeneratorMode mode, OTF2_Base base,
                                               int64_t exponent, uint64_t period)
{
    return DEFINE(GENERATOR, OTF2_TYPE_INTERRUPT_GENERATOR, id, TEXT(name), PLAIN(mode), PLAIN(base),
                  PLAIN(exponent), PLAIN(period));
}

static OTF2_CallbackCode on_MetricMember(void *data, OTF2_MetricMemberRef id, OTF2_StringRef name,
                                         OTF2_StringRef description, OTF2_MetricType metric_type,
                                         OTF2_MetricMode mode, OTF2_Type type, OTF2_Base base,
                                         int64_t exponent, OTF2_StringRef unit)
{
    return DEFINE(MEMBER, SPACE_MEMBER, id, TEXT(name), TEXT(description), PLAIN(metric_type), PLAIN(mode),
                  PLAIN(type), PLAIN(base), PLAIN(exponent), TEXT(unit));
}

static OTF2_CallbackCode on_MetricClass(void *data, OTF2_MetricRef id, uint8_t count,
                                        const OTF2_MetricMemberRef *members, OTF2_MetricOccurrence occurrence,
                                        OTF2_RecorderKind recorder)
{
    ADD(PLAIN(occurrence), PLAIN(recorder));
    for (uint8_t i = 0; i < count; i++)
        ADD({SPACE_MEMBER, members[i]});
    return define(data, DEFINE_METRIC_CLASS, OTF2_TYPE_METRIC, id);
}

static OTF2_CallbackCode on_MetricInstance(void *data, OTF2_MetricRef id, OTF2_MetricRef class,
                                           OTF2_LocationRef recorder, OTF2_MetricScope kind, uint64_t scope)
{
    uint8_t space = kind == OTF2_SCOPE_LOCATION         ? OTF2_TYPE_LOCATION
                    : kind == OTF2_SCOPE_LOCATION_GROUP ? OTF2_TYPE_LOCATION_GROUP
                    : kind == OTF2_SCOPE_GROUP          ? OTF2_TYPE_GROUP
                                                        : SPACE_NODE;
    return DEFINE(METRIC_INSTANCE, OTF2_TYPE_METRIC, id, REF(METRIC, class), REF(LOCATION, recorder),
                  PLAIN(kind), {space, scope});
}

static OTF2_CallbackCode on_MetricClassRecorder(void *data, OTF2_MetricRef metric, OTF2_LocationRef recorder)
{
    return DESCRIBE(METRIC_RECORDER, REF(METRIC, metric), REF(LOCATION, recorder));
}

static OTF2_CallbackCode on_Group(void *data, OTF2_GroupRef id, OTF2_StringRef name, OTF2_GroupType type,
                                  OTF2_Paradigm paradigm, OTF2_GroupFlag flags, uint32_t count,
                                  const uint64_t *members)
{
    uint8_t space = type == OTF2_GROUP_TYPE_LOCATIONS || type == OTF2_GROUP_TYPE_COMM_LOCATIONS
                        ? OTF2_TYPE_LOCATION
                    : type == OTF2_GROUP_TYPE_REGIONS ? OTF2_TYPE_REGION
                    : type == OTF2_GROUP_TYPE_METRIC  ? OTF2_TYPE_METRIC
                                                      : SPACE_PLAIN;
    ADD(TEXT(name), PLAIN(type), PLAIN(paradigm), PLAIN(flags));
    for (uint32_t i = 0; i < count; i++) {
        ADD({space, members[i]});
        if (space == OTF2_TYPE_REGION)
            add_salt(data, space, members[i], name, 0);
    }
    return define(data, DEFINE_GROUP, OTF2_TYPE_GROUP, id);
}

static OTF2_CallbackCode on_Comm(void *data, OTF2_CommRef id, OTF2_StringRef name, OTF2_GroupRef group,
                                 OTF2_CommRef parent, OTF2_CommFlag flags)
{
    return DEFINE(COMM, OTF2_TYPE_COMM, id, TEXT(name), REF(GROUP, group), REF(COMM, parent), PLAIN(flags));
}

static OTF2_CallbackCode on_InterComm(void *data, OTF2_CommRef id, OTF2_StringRef name, OTF2_GroupRef first,
                                      OTF2_GroupRef second, OTF2_CommRef common, OTF2_CommFlag flags)
{
    return DEFINE(INTER_COMM, OTF2_TYPE_COMM, id, TEXT(name), REF(GROUP, first), REF(GROUP, second),
                  REF(COMM, common), PLAIN(flags));
}

static OTF2_CallbackCode on_RmaWin(void *data, OTF2_RmaWinRef id, OTF2_StringRef name, OTF2_CommRef comm,
                                   OTF2_RmaWinFlag flags)
{
    return DEFINE(WINDOW, OTF2_TYPE_RMA_WIN, id, TEXT(name), REF(COMM, comm), PLAIN(flags));
}

static OTF2_CallbackCode on_IoRegularFile(void *data, OTF2_IoFileRef id, OTF2_StringRef name,
                                          OTF2_SystemTreeNodeRef scope)
{
    return DEFINE(FILE, OTF2_TYPE_IO_FILE, id, TEXT(name), NODE(scope));
}

static OTF2_CallbackCode on_IoDirectory(void *data, OTF2_IoFileRef id, OTF2_StringRef name,
                                        OTF2_SystemTreeNodeRef scope)
{
    return DEFINE(DIRECTORY, OTF2_TYPE_IO_FILE, id, TEXT(name), NODE(scope));
}

static OTF2_CallbackCode on_IoFileProperty(void *data, OTF2_IoFileRef file, OTF2_StringRef name,
                                           OTF2_Type type, OTF2_AttributeValue value)
{
    return DESCRIBE(FILE_PROPERTY, REF(IO_FILE, file), TEXT(name), TYPED(type, value));
}

static OTF2_CallbackCode on_IoHandle(void *data, OTF2_IoHandleRef id, OTF2_StringRef name,
                                     OTF2_IoFileRef file, OTF2_IoParadigmRef paradigm,
                                     OTF2_IoHandleFlag flags, OTF2_CommRef comm, OTF2_IoHandleRef parent)
{
    return DEFINE(HANDLE, OTF2_TYPE_IO_HANDLE, id, TEXT(name), REF(IO_FILE, file),
                  {SPACE_IO_PARADIGM, paradigm}, PLAIN(flags), REF(COMM, comm), REF(IO_HANDLE, parent));
}

static OTF2_CallbackCode on_IoPreCreatedHandleState(void *data, OTF2_IoHandleRef handle,
                                                    OTF2_IoAccessMode mode, OTF2_IoStatusFlag status)
{
    return DESCRIBE(HANDLE_STATE, REF(IO_HANDLE, handle), PLAIN(mode), PLAIN(status));
}

static void register_callbacks(struct merge_source *source, OTF2_GlobalDefReader *file)
{
    OTF2_GlobalDefReaderCallbacks *callbacks = OTF2_GlobalDefReaderCallbacks_New();
#define LISTEN(record) OTF2_GlobalDefReaderCallbacks_Set##record##Callback(callbacks, on_##record)
    LISTEN(ClockProperties);
    LISTEN(String);
    LISTEN(Paradigm);
    LISTEN(ParadigmProperty);
    LISTEN(IoParadigm);
    LISTEN(Attribute);
    LISTEN(Parameter);
    LISTEN(SystemTreeNode);
    LISTEN(SystemTreeNodeDomain);
    LISTEN(SystemTreeNodeProperty);
    LISTEN(LocationGroup);
    LISTEN(LocationGroupProperty);
    LISTEN(Location);
    LISTEN(LocationProperty);
    LISTEN(Region);
    LISTEN(SourceCodeLocation);
    LISTEN(CallingContext);
    LISTEN(CallingContextProperty);
    LISTEN(InterruptGenerator);
    LISTEN(MetricMember);
    LISTEN(MetricClass);
    LISTEN(MetricInstance);
    LISTEN(MetricClassRecorder);
    LISTEN(Group);
    LISTEN(Comm);
    LISTEN(InterComm);
    LISTEN(RmaWin);
    LISTEN(IoRegularFile);
    LISTEN(IoDirectory);
    LISTEN(IoFileProperty);
    LISTEN(IoHandle);
    LISTEN(IoPreCreatedHandleState);
    OTF2_Reader_RegisterGlobalDefCallbacks(source->otf2, file, callbacks, source);
    OTF2_GlobalDefReaderCallbacks_Delete(callbacks);
}

const char *source_load_definitions(struct merge_source *source, uint64_t file_size)
{
    uint64_t expected = 0;
    OTF2_Reader_GetNumberOfGlobalDefinitions(source->otf2, &expected);
    /* A word takes a byte or more. */
    if (file_size > INT32_MAX)
        return "is larger than 2 GiB";
    OTF2_GlobalDefReader *file = expected > file_size ? NULL : OTF2_Reader_GetGlobalDefReader(source->otf2);
    if (!file)
        return "is cut or damaged";
    register_callbacks(source, file);
    bool is_whole = guard_read_definitions(source->otf2, file, expected);
    if (source->fault)
        return source->fault;
    if (!is_whole)
        return "is cut or damaged";
    if (!source->ticks_per_second || source->length_ticks / source->ticks_per_second > LONGEST_NS >> 30)
        return "defines no usable clock";
    source->foreign_definitions = expected - source->definitions->len - 1;
    return NULL;
}
