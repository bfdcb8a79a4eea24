/* Shared by copy.c and copy_joining.c. */
#pragma once

#include "tools/merge/copy.h"
#include "tools/merge/location_copy.h"

struct copy {
    struct reference_mapping *mapping;
    const struct merge_source *source;
    const struct rotated_interval *interval; /* NULL unless the input is one */
    bool is_ours;
    struct copy_totals *totals;
    struct copy_totals before;
    struct {
        uint64_t process, comm, process_comm, cpu_time, unstarted, since, age;
    } attribute_ids;
    OTF2_AttributeList *own_list;

    /* Of the location: */
    uint32_t location;
    guint threads_begun;
    const struct host_clock *clock;
    int64_t start;
    uint64_t last_tick;
    uint64_t records;
    bool in_thread;
    struct rotated_thread *thread;   /* NULL outside a rotation */
    struct rotated_location *target; /* the same */
    struct location_copy *out;
    bool path_differs;              /* the merged location's last context is not the input's */
    OTF2_AttributeList *attributes; /* of the event at hand, or NULL */
};

/* These three are false where the input is damaged. The first two change their argument in place. */
bool copy_map(struct copy *copy, uint8_t space, uint32_t *id);
bool copy_shift_sequence(struct copy *copy, uint64_t *sequence);
/* Sets the output, its time and the attributes for the event at hand. */
bool copy_prepare(struct copy *copy, uint64_t tick, const OTF2_AttributeList *list);

#define MAP(type, id) copy_map(data, OTF2_TYPE_##type, &(id))
#define OUTPUT(copy) (copy)->out->writer, (copy)->attributes, (copy)->out->time
#define WRITTEN(call) ((call) == OTF2_SUCCESS ? OTF2_CALLBACK_SUCCESS : OTF2_CALLBACK_INTERRUPT)

void copy_add_joining_callbacks(OTF2_EvtReaderCallbacks *callbacks);
