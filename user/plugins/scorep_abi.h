/* The binary interface of Score-P's metric plugins, versions 0 and 1, under names of our own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SCOREP_VERSION = 1
};

enum scorep_scope {
    SCOREP_PER_THREAD,
    SCOREP_PER_PROCESS,
    SCOREP_PER_HOST,
    SCOREP_ONCE,
};

enum scorep_timing {
    SCOREP_STRICTLY_SYNC, /* get_current_value */
    SCOREP_SYNC,          /* get_optional_value */
    SCOREP_ASYNC_EVENT,   /* get_all_values, now and then */
    SCOREP_ASYNC,         /* get_all_values, once, at the end */
};

enum scorep_mode {
    SCOREP_ACCUMULATED_START,
    SCOREP_ACCUMULATED_POINT,
    SCOREP_ACCUMULATED_LAST,
    SCOREP_ACCUMULATED_NEXT,
    SCOREP_ABSOLUTE_POINT,
    SCOREP_ABSOLUTE_LAST,
    SCOREP_ABSOLUTE_NEXT,
    SCOREP_RELATIVE_POINT,
    SCOREP_RELATIVE_LAST,
    SCOREP_RELATIVE_NEXT,
};

enum scorep_type {
    SCOREP_INT64,
    SCOREP_UINT64,
    SCOREP_DOUBLE,
};

enum scorep_base {
    SCOREP_BINARY,
    SCOREP_DECIMAL,
};

enum scorep_moment {
    SCOREP_BEGIN,
    SCOREP_BEGIN_MPP,
    SCOREP_END,
};

struct scorep_metric {
    char *name; /* NULL ends an array */
    char *description;
    enum scorep_mode mode;
    enum scorep_type type;
    enum scorep_base base;
    int64_t exponent;
    char *unit;
};

struct scorep_value {
    uint64_t time;
    uint64_t bits;
};

/* libNAME.so returns it from SCOREP_MetricPlugin_NAME_get_info(). The caller frees the arrays that it gets.
 */
struct scorep_plugin {
    uint32_t version;
    enum scorep_scope scope;
    enum scorep_timing timing;
    uint64_t least_interval; /* in the clock's ticks */
    int32_t (*initialize)(void);
    void (*finalize)(void);
    struct scorep_metric *(*get_event_info)(char *event);
    int32_t (*add_counter)(char *name);
    uint64_t (*get_current_value)(int32_t id);
    bool (*get_optional_value)(int32_t id, uint64_t *bits);
    void (*set_clock_function)(uint64_t (*clock)(void));
    uint64_t (*get_all_values)(int32_t id, struct scorep_value **values);
    void (*synchronize)(bool is_responsible, enum scorep_moment moment);
    uint64_t reserved[92];
};
