/* What launchers tell a rank through its environment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "mpi_records.h"

/* Tells BPF which variables to copy. */
void launcher_name_variables(struct mpi_settings *settings);

/* Fills the variables and the launcher as BPF would, from /proc. */
void launcher_read_process(uint32_t visible_pid, struct mpi_process_record *record);

/* Leaves both alone when the environment does not say. */
bool launcher_read_rank(const struct mpi_process_record *record, uint32_t *rank, uint32_t *size);

/* Equal on all nodes of a job. Empty when the environment does not say. */
char *launcher_name_job(const struct mpi_process_record *record);
