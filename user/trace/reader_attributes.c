/* The attributes of the event that is being visited. */
#include "trace/reader_events.h"

int64_t attribute_integer(OTF2_Type type, OTF2_AttributeValue value)
{
    switch (type) {
    case OTF2_TYPE_UINT8:
        return value.uint8;
    case OTF2_TYPE_UINT16:
        return value.uint16;
    case OTF2_TYPE_UINT32:
        return value.uint32;
    case OTF2_TYPE_INT16:
        return value.int16;
    case OTF2_TYPE_INT32:
        return value.int32;
    case OTF2_TYPE_UINT64:
    case OTF2_TYPE_INT64:
        return value.int64;
    default:
        return TRACE_ABSENT;
    }
}

uint32_t reader_attribute(const struct reader *reader, const char *name)
{
    void *id = NULL;
    return g_hash_table_lookup_extended(reader->attributes, name, NULL, &id) ? GPOINTER_TO_UINT(id)
                                                                             : OTF2_UNDEFINED_ATTRIBUTE;
}

static OTF2_Type find_value(const struct reader *reader, uint32_t attribute, OTF2_AttributeValue *value)
{
    OTF2_Type type = OTF2_TYPE_NONE;
    if (OTF2_AttributeList_TestAttributeByID(reader->current, attribute))
        OTF2_AttributeList_GetAttributeByID(reader->current, attribute, &type, value);
    return type;
}

int64_t reader_number(const struct reader *reader, uint32_t attribute, int64_t otherwise)
{
    OTF2_AttributeValue value = {0};
    OTF2_Type type = find_value(reader, attribute, &value);
    return type == OTF2_TYPE_NONE ? otherwise : attribute_integer(type, value);
}

bool reader_attribute_at(const struct reader *reader, uint32_t index, uint32_t *attribute, int64_t *number)
{
    if (index >= OTF2_AttributeList_GetNumberOfElements(reader->current))
        return false;
    OTF2_Type type = OTF2_TYPE_NONE;
    OTF2_AttributeValue value = {0};
    OTF2_AttributeList_GetAttributeByIndex(reader->current, index, attribute, &type, &value);
    *number = attribute_integer(type, value);
    return true;
}

static const void *find_definition(const struct reader *reader, uint32_t attribute, OTF2_Type type,
                                   enum id_kind kind)
{
    OTF2_AttributeValue value = {0};
    return find_value(reader, attribute, &value) == type ? id_table_find(&reader->ids[kind], value.uint32)
                                                         : NULL;
}

const char *reader_text(const struct reader *reader, uint32_t attribute)
{
    return find_definition(reader, attribute, OTF2_TYPE_STRING, ID_STRING);
}

const struct trace_region *reader_region(const struct reader *reader, uint32_t attribute)
{
    return find_definition(reader, attribute, OTF2_TYPE_REGION, ID_REGION);
}

const struct trace_handle *reader_handle(const struct reader *reader, uint32_t attribute)
{
    return find_definition(reader, attribute, OTF2_TYPE_IO_HANDLE, ID_IO_HANDLE);
}

const struct trace_comm *reader_comm(const struct reader *reader, uint32_t attribute)
{
    return find_definition(reader, attribute, OTF2_TYPE_COMM, ID_COMM);
}

const struct trace_context *reader_context(const struct reader *reader, uint32_t attribute)
{
    return find_definition(reader, attribute, OTF2_TYPE_CALLING_CONTEXT, ID_CONTEXT);
}
