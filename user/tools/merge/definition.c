#include "tools/merge/definition.h"

#include <glib.h>

#define WRITE(record, ...)                                   \
    OTF2_GlobalDefWriter_Write##record(writer, __VA_ARGS__); \
    break
/* Little-endian, so every narrower member of the union is right too. */
#define VALUE(word) ((OTF2_AttributeValue){.uint64 = (word)})

static void write_io_paradigm(OTF2_GlobalDefWriter *writer, uint64_t id, const uint64_t *w, uint32_t count)
{
    OTF2_IoParadigmProperty properties[UINT8_MAX];
    OTF2_Type types[UINT8_MAX];
    OTF2_AttributeValue values[UINT8_MAX];
    uint8_t length = 0;
    for (uint32_t at = 4; at < count; at += 3, length++) {
        properties[length] = w[at];
        types[length] = w[at + 1];
        values[length] = VALUE(w[at + 2]);
    }
    OTF2_GlobalDefWriter_WriteIoParadigm(writer, id, w[0], w[1], w[2], w[3], length, properties, types,
                                         values);
}

static void write_metric_class(OTF2_GlobalDefWriter *writer, uint64_t id, const uint64_t *w, uint32_t count)
{
    OTF2_MetricMemberRef members[UINT8_MAX];
    for (uint32_t i = 2; i < count; i++)
        members[i - 2] = w[i];
    OTF2_GlobalDefWriter_WriteMetricClass(writer, id, count - 2, members, w[0], w[1]);
}

void definition_write(OTF2_GlobalDefWriter *writer, enum definition_kind kind, uint64_t id,
                      const uint64_t *words, uint32_t count)
{
    const uint64_t *w = words;
    switch (kind) {
    case DEFINE_STRING:
        g_assert_not_reached();
    case DEFINE_PARADIGM:
        WRITE(Paradigm, w[0], w[1], w[2]);
    case DEFINE_PARADIGM_PROPERTY:
        WRITE(ParadigmProperty, w[0], w[1], w[2], VALUE(w[3]));
    case DEFINE_IO_PARADIGM:
        write_io_paradigm(writer, id, w, count);
        break;
    case DEFINE_ATTRIBUTE:
        WRITE(Attribute, id, w[0], w[1], w[2]);
    case DEFINE_PARAMETER:
        WRITE(Parameter, id, w[0], w[1]);
    case DEFINE_NODE:
        WRITE(SystemTreeNode, id, w[0], w[1], w[2]);
    case DEFINE_NODE_DOMAIN:
        WRITE(SystemTreeNodeDomain, w[0], w[1]);
    case DEFINE_NODE_PROPERTY:
        WRITE(SystemTreeNodeProperty, w[0], w[1], w[2], VALUE(w[3]));
    case DEFINE_LOCATION_GROUP:
        WRITE(LocationGroup, id, w[0], w[1], w[2], w[3]);
    case DEFINE_LOCATION_GROUP_PROPERTY:
        WRITE(LocationGroupProperty, w[0], w[1], w[2], VALUE(w[3]));
    case DEFINE_LOCATION:
        WRITE(Location, id, w[0], w[1], w[2], w[3]);
    case DEFINE_LOCATION_PROPERTY:
        WRITE(LocationProperty, w[0], w[1], w[2], VALUE(w[3]));
    case DEFINE_REGION:
        WRITE(Region, id, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8]);
    case DEFINE_LINE:
        WRITE(SourceCodeLocation, id, w[0], w[1]);
    case DEFINE_CONTEXT:
        WRITE(CallingContext, id, w[0], w[1], w[2]);
    case DEFINE_CONTEXT_PROPERTY:
        WRITE(CallingContextProperty, w[0], w[1], w[2], VALUE(w[3]));
    case DEFINE_GENERATOR:
        WRITE(InterruptGenerator, id, w[0], w[1], w[2], w[3], w[4]);
    case DEFINE_MEMBER:
        WRITE(MetricMember, id, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
    case DEFINE_METRIC_CLASS:
        write_metric_class(writer, id, w, count);
        break;
    case DEFINE_METRIC_INSTANCE:
        WRITE(MetricInstance, id, w[0], w[1], w[2], w[3]);
    case DEFINE_METRIC_RECORDER:
        WRITE(MetricClassRecorder, w[0], w[1]);
    case DEFINE_GROUP:
        WRITE(Group, id, w[0], w[1], w[2], w[3], count - GROUP_MEMBERS, w + GROUP_MEMBERS);
    case DEFINE_COMM:
        WRITE(Comm, id, w[0], w[1], w[2], w[3]);
    case DEFINE_INTER_COMM:
        WRITE(InterComm, id, w[0], w[1], w[2], w[3], w[4]);
    case DEFINE_WINDOW:
        WRITE(RmaWin, id, w[0], w[1], w[2]);
    case DEFINE_FILE:
        WRITE(IoRegularFile, id, w[0], w[1]);
    case DEFINE_DIRECTORY:
        WRITE(IoDirectory, id, w[0], w[1]);
    case DEFINE_FILE_PROPERTY:
        WRITE(IoFileProperty, w[0], w[1], w[2], VALUE(w[3]));
    case DEFINE_HANDLE:
        WRITE(IoHandle, id, w[0], w[1], w[2], w[3], w[4], w[5]);
    case DEFINE_HANDLE_STATE:
        WRITE(IoPreCreatedHandleState, w[0], w[1], w[2]);
    }
}
