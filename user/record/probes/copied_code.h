/*
 * A program that copies its own code, as onto huge pages, copies the breakpoints too. The kernel knows a
 * uprobe by its file, so it answers one in the copy with SIGTRAP. The registry is told what is found.
 */
#pragma once

#include "probe_records.h"
#include "record/probes/probed_file.h"

/* Whether it is code in memory that a program can fill itself. */
bool copied_code_may_be_in(const struct mapping_report *report);

/* Takes the breakpoints out of any copy that stands where the process had the file's code. */
void copied_code_repair(struct probed_file *file, struct probe_registry *registry, uint32_t visible_pid);

/* Names the probe, if the trap came from a copy of one in this file. */
bool copied_code_explain(struct probed_file *file, struct probe_registry *registry,
                         const struct stray_trap *trap);
