/* Probed files whose probes the recorded tasks inherit, and the times in which a process lacked them. */
#pragma once

#include "record/probes/inheritance.h"
#include "record/probes/probed_file.h"

struct inherited_files;

/* Keeps the last two, which may be filled later. */
struct inherited_files *inherited_files_new(struct probe_events *events, const GPtrArray *files,
                                            struct probe_context *shared);
void inherited_files_free(struct inherited_files *inherited);

/* As inheritance_follow(), once a forked process has its parent's mappings. */
void inherited_files_follow(struct inherited_files *inherited, const struct task_record *record,
                            bool is_held);
void inherited_files_forget(struct inherited_files *inherited, uint32_t visible_pid);

/* All files that have a plan. A command that is held has mapped nothing that counts. */
bool inherited_files_start(struct inherited_files *inherited, bool all_are_held, GError **error);
/* A file that was found later. */
bool inherited_files_add(struct inherited_files *inherited, struct probed_file *file, GError **error);
/* After probed_file_add_mapping(). */
void inherited_files_note_mapping(struct inherited_files *inherited, struct probed_file *file,
                                  uint32_t visible_pid, uint64_t time);

/* Sets the breakpoints that the calls above have left missing, and tells the registry. Best done for many at
 * once. */
void inherited_files_settle(struct inherited_files *inherited);
/* Takes off the probes of dropped functions and of tasks that have left. `processes` has visible pids as
 * keys. */
void inherited_files_renew(struct inherited_files *inherited, GHashTable *processes);
