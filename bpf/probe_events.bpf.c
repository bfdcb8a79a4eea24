// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* What the loader needs in order to keep probes as tracefs events. */
#include "file_types.h"
#include "probe_cookies.h"

const volatile bool probes_are_inherited = false;
__u32 last_event_serial = 0;
__u32 replaced_serial = 0;
__u32 replacing_serial = 0;
__u64 unknown_probe_hits = 0;

/* Run by the loader on one of its perf events: how many, inherited ones too, use the same tracefs event. */
SEC("raw_tp")
int count_event_users(__u64 *arguments)
{
    struct task_struct___files *task = (void *)bpf_get_current_task();
    struct file **files = BPF_CORE_READ(task, files, fdt, fd);
    struct file___event *file = NULL;
    bpf_probe_read_kernel(&file, sizeof(void *), files + arguments[0]);
    struct perf_event___traced *event = BPF_CORE_READ(file, private_data);
    return BPF_CORE_READ(event, tp_event, perf_refcount);
}
