/* What the merged archive's properties will say: its inputs' counts and notices, and what it lacks. */
#pragma once

#include "tools/merge/source.h"

#define MISSING_EVENTS "events are missing: "

struct notes {
    GHashTable *properties;
    GPtrArray *lines;       /* in the order of their first mention */
    guint loss_count;       /* of the first lines */
    GHashTable *lines_seen; /* by text */
    char *description;
    bool has_foreign_input;
};

void notes_init(struct notes *notes);
void notes_clear(struct notes *notes);

/* `host` may be NULL. The same text from many hosts becomes one line. */
void notes_add(struct notes *notes, const char *host, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* The same for missing events, which come first so that no limit on the notices leaves them out. */
void notes_add_loss(struct notes *notes, const char *host, const char *text);
/* For what a later merge will find out anew. */
void notes_add_passing(struct notes *notes, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* "node n3", or "ranks 4-7". */
void notes_add_absent(struct notes *notes, const char *what);
/* Takes back what an earlier merge has said of its absence. */
void notes_host_is_present(struct notes *notes, const char *host);
/* `lines` may be NULL. */
void notes_add_lines(struct notes *notes, const char *host, const char *lines);

/* `host` is NULL for a merged archive. */
void notes_take_from(struct notes *notes, const struct merge_source *source, const char *host);

/* To a property that is the sum of the inputs'. */
void notes_add_count(struct notes *notes, const char *property, uint64_t count);

char *notes_text(const struct notes *notes);
void notes_write(const struct notes *notes, OTF2_Archive *archive);
void notes_print(const struct notes *notes);
