/* /proc, by the pids of our own namespace, whichever namespace's /proc is mounted. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Call once, before the others. */
bool proc_init(GError **error);

/* The folder of a live thread of the process: that of an exited main thread is empty. -1 when it is gone. */
int proc_open_process(uint32_t pid);

/* The names in /proc. */
GStrv proc_list(void);

/* NULL when it cannot be read. */
char *proc_read(uint32_t pid, const char *name);

/* The owner of the files that it makes. Leaves `uid` alone when the process is gone. */
void proc_read_uid(uint32_t pid, uint32_t *uid);

/* When it began, as clock_now() counts and up to a clock tick too early. 0 when the process is gone. */
uint64_t proc_read_start_time(uint32_t pid);

/* One mapping, as the kernel reports it. */
struct mapping_report {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t device; /* from /proc only */
    uint64_t inode;  /* 0 where the kernel gave the build ID instead */
    const uint8_t *build_id;
    uint8_t build_id_size;
    const char *path;
    bool is_data; /* not executable */
};

typedef void (*mapping_sink)(void *context, const struct mapping_report *report);

/* The executable ones. False when the process is gone or closed to us. */
bool proc_read_mappings(uint32_t pid, mapping_sink sink, void *context);
bool proc_read_all_mappings(uint32_t pid, mapping_sink sink, void *context);

/* An entry of the auxiliary vector, such as AT_ENTRY; `otherwise` when it cannot be read. */
uint64_t proc_read_auxiliary(int process, uint64_t type, uint64_t otherwise);
