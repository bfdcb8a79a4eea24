/* Any OTF2 definition as a row of words, in the order of the arguments of its OTF2_GlobalDefWriter call. */
#pragma once

#include <otf2/otf2.h>
#include <stdint.h>

/* What a word refers to: one of OTF2's types from OTF2_TYPE_STRING on, or one of these. */
enum {
    SPACE_PLAIN = OTF2_TYPE_NONE,
    SPACE_NODE = OTF2_TYPE_LOCATION_GROUP + 1,
    SPACE_MEMBER,
    SPACE_IO_PARADIGM,
    SPACE_COUNT
};

/* Cut to any width, it is OTF2's undefined reference. */
#define UNDEFINED UINT64_MAX

static inline uint8_t space_of_type(OTF2_Type type)
{
    return type >= OTF2_TYPE_STRING && type <= OTF2_TYPE_LOCATION_GROUP ? type : SPACE_PLAIN;
}

enum definition_kind {
    DEFINE_STRING, /* has no words */
    DEFINE_PARADIGM,
    DEFINE_PARADIGM_PROPERTY,
    DEFINE_IO_PARADIGM,
    DEFINE_ATTRIBUTE,
    DEFINE_PARAMETER,
    DEFINE_NODE,
    DEFINE_NODE_DOMAIN,
    DEFINE_NODE_PROPERTY,
    DEFINE_LOCATION_GROUP,
    DEFINE_LOCATION_GROUP_PROPERTY,
    DEFINE_LOCATION,
    DEFINE_LOCATION_PROPERTY,
    DEFINE_REGION,
    DEFINE_LINE,
    DEFINE_CONTEXT,
    DEFINE_CONTEXT_PROPERTY,
    DEFINE_GENERATOR,
    DEFINE_MEMBER,
    DEFINE_METRIC_CLASS,
    DEFINE_METRIC_INSTANCE,
    DEFINE_METRIC_RECORDER,
    DEFINE_GROUP,
    DEFINE_COMM,
    DEFINE_INTER_COMM,
    DEFINE_WINDOW,
    DEFINE_FILE,
    DEFINE_DIRECTORY,
    DEFINE_FILE_PROPERTY,
    DEFINE_HANDLE,
    DEFINE_HANDLE_STATE,
};

/* The words that merging looks at. Whatever has a name has it first, and a property its owner. */
enum {
    WORD_NAME = 0,
    WORD_OWNER = 0,
    PROPERTY_NAME = 1,
    PROPERTY_TYPE,
    PROPERTY_VALUE,
    ATTRIBUTE_TYPE = 2,
    NODE_CLASS = 1,
    NODE_PARENT,
    NODE_DOMAIN = 1,
    LOCATION_GROUP_NODE = 2,
    LOCATION_GROUP_CREATOR,
    LOCATION_EVENTS = 2,
    LOCATION_GROUP,
    LOCATION_WORDS,
    REGION_PARADIGM = 4,
    CONTEXT_REGION = 0,
    CONTEXT_LINE,
    CONTEXT_PARENT,
    MEMBER_MODE = 3,
    CLASS_MEMBERS = 2,
    INSTANCE_CLASS = 0,
    INSTANCE_SCOPE_KIND = 2,
    INSTANCE_SCOPE,
    GROUP_TYPE = 1,
    GROUP_PARADIGM,
    GROUP_FLAGS,
    GROUP_MEMBERS,
    COMM_GROUP = 1, /* an intercommunicator's second group follows it */
};

/* For every kind but a string. */
void definition_write(OTF2_GlobalDefWriter *writer, enum definition_kind kind, uint64_t id,
                      const uint64_t *words, uint32_t count);
