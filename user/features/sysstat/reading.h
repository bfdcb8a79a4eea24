/* One pass over the kernel's files of statistics, and the parsing that they have in common. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    STAT_MEMBERS_MAX = 32
};

#define STAT_BIT(member) (UINT64_C(1) << (member))

/* The values of one CPU, device or mount, or of the host. */
struct stat_item {
    const char *name;
    uint32_t cpu;
    uint64_t identity; /* tells it from another of that name */
    uint64_t age_s;    /* the least time that its counters have run for */
    uint64_t present;  /* a bit for each member that this kernel has */
    uint64_t values[STAT_MEMBERS_MAX];
};

struct stat_reading {
    const char *root; /* stands before each path */
    const char *cgroup_mount;
    const char *cgroup_folder; /* NULL for none */
    void (*emit)(void *context, const struct stat_item *item);
    void (*warn)(void *context, const char *sentence);
    void *context;
    bool failed; /* a file exists but could not be read, so what is missing may still be there */

    char *path; /* of `text` */
    GString *text;
    GHashTable *link_speeds; /* by interface index; a driver may take milliseconds to answer */
};

void stat_reading_init(struct stat_reading *reading, const char *root);
void stat_reading_clear(struct stat_reading *reading);
/* Before each pass. */
void stat_reading_renew(struct stat_reading *reading);

/* Valid until another file is asked for. NULL when unreadable. */
const char *stat_file(struct stat_reading *reading, const char *path_format, ...) G_GNUC_PRINTF(2, 3);
/* A file that starts with a number. Leaves the result of stat_file() valid. */
bool stat_file_number(const struct stat_reading *reading, double *approximate, uint64_t *whole,
                      const char *path_format, ...) G_GNUC_PRINTF(4, 5);

/* NULL after the last. */
const char *stat_next_line(const char *line);

/* The words that are numbers, up to the line's end. Fractions are cut, and negative numbers are 32-bit. */
size_t stat_numbers(const char *at, uint64_t *numbers, size_t most);

/* Adds a number of a line to a member. A list ends with a factor of 0. */
struct stat_field {
    const char *key;  /* the line's first word, without a colon; unused by stat_take_columns() */
    uint8_t position; /* among the numbers that follow */
    uint8_t member;
    uint32_t factor;
};

void stat_take_columns(struct stat_item *item, const char *at, const struct stat_field *fields);
void stat_take_line(struct stat_item *item, const char *line, const struct stat_field *fields);
/* `text` may be NULL. */
void stat_take_lines(struct stat_item *item, const char *text, const struct stat_field *fields);

static inline void stat_add(struct stat_item *item, unsigned member, uint64_t value)
{
    item->values[member] += value;
    item->present |= STAT_BIT(member);
}

/* Does nothing for an item without values. */
static inline void stat_emit(const struct stat_reading *reading, const struct stat_item *item)
{
    if (item->present)
        reading->emit(reading->context, item);
}
