/* --uprobe and --usdt: finds the binaries, and follows the processes and libraries that come later. */
#pragma once

#include "probe_records.h"
#include "record/probes/probe_events.h"
#include "record/probes/probed_file.h"
#include "record/source.h"

struct user_probes;

/* For a family, by its index; or for 0, the user's `patterns`. */
struct user_probes *user_probes_new(const struct record_config *config, unsigned family, GPtrArray *patterns,
                                    const struct processes *processes);
/* Hands its links to the shared closer. */
void user_probes_free(struct user_probes *probes);

/* Whether links would leave some recorded processes unprobed at first, where inherited events would not. */
bool user_probes_want_events(const struct user_probes *probes);
/* Before any task is reported. */
void user_probes_use_events(struct user_probes *probes, struct probe_events *events);
bool user_probes_may_hook_returns(const struct user_probes *probes);

bool user_probes_start(struct user_probes *probes, const struct probe_context *shared, GError **error);
/* Whether a forked process may be unprobed until we have heard of it. */
bool user_probes_follow_forks(const struct user_probes *probes);

/* As the hooks of a source. What takes time is left to a thread of its own. */
void user_probes_task_changed(struct user_probes *probes, const struct task_record *record);
void user_probes_mapped(struct user_probes *probes, uint32_t visible_pid, const struct mapping_report *report,
                        uint64_t time);
void user_probes_tidy(struct user_probes *probes);
void user_probes_drop_function(struct user_probes *probes, uint32_t function);
void user_probes_explain_trap(struct user_probes *probes, const struct stray_trap *trap);

/* Completes the registry. Nothing is attached after this. */
void user_probes_finish(struct user_probes *probes);

/* Some process or mapping that it was told of has no probes yet. */
bool user_probes_are_attaching(struct user_probes *probes);
