/* Where a journal lives: in the output folder, or on other storage behind a link there. */
#pragma once

#define JOURNAL_FILE "journal"
#define JOURNAL_ELSEWHERE_PREFIX "bpftrace-otf2-journal-"

/* The folder that holds the journal's bytes. */
char *journal_storage(int folder);

void journal_remove(int folder);
