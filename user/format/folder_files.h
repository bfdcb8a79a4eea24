/* The files of an output folder. Its journal may be on other storage, behind a link. */
#pragma once

#define ARCHIVE_ANCHOR "traces.otf2"
#define ARCHIVE_DEFINITIONS "traces.def"
#define ARCHIVE_EVENTS "traces"
/* In each interval of --rotate: a link to its folder's name, so a copy under another name is not ours. A link
 * takes no block of a full disk. */
#define INTERVAL_STAMP ".rotated"
#define ARCHIVE_STAGING "converting"
#define JOURNAL_FILE "journal"
#define JOURNAL_SPARE_SUFFIX ".new" /* while it is being compacted */
#define JOURNAL_ELSEWHERE_PREFIX "bpftrace-otf2-journal-"

/* The folder that holds the journal's bytes. */
char *journal_storage(int folder);

void journal_remove(int folder);
