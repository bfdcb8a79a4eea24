/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the BPF programs and the loader share: settings, counters and the records in the rings. */
#pragma once

#include "machine.h"

/* Records name tasks by the kernel's own ids. Only a task record says how the user sees them. */
#define TID_LIMIT (1U << 22)
#define TID_IDLE 0U
#define TID_OTHER TID_LIMIT /* any task out of scope */

#define COMM_BYTES 16
#define EXEC_PATH_BYTES 256
#define CGROUP_NAME_BYTES 192
#define CONTAINER_ID_LENGTH 64

#define PAGE_BYTES 4096U
#define RED_ZONE_BYTES 128U
#define KERNEL_DEPTH_MAX 127U
#define POINTER_DEPTH_MAX 1024U
#define CHAIN_SLOTS 4096U
#define WINDOWS_MAX 32U
#define SCRATCH_LEVELS 3U         /* one for samples, and two for the stacks of calls and waits */
#define SAMPLE_TRAILER_BYTES 256U /* what another record may add after its stack */

enum scope_kind {
    SCOPE_TREE, /* some processes and their descendants */
    SCOPE_CGROUP,
    SCOPE_SYSTEM, /* all that our PID namespace shows */
};

enum call_graph {
    CALL_GRAPH_DWARF,
    CALL_GRAPH_FP,
    CALL_GRAPH_NONE,
};

/* Each CPU has one ring of each class, so that a flood of one kind of record costs no other. */
enum ring_class {
    RING_SCHED,
    RING_SAMPLES,
    RING_CALLS,
    RING_BLOCK,
    RING_IRQ,
    RING_IDLE,
    RING_COUNTERS,
    RING_TRACEPOINTS,
    RING_PROCESSES,
    RING_CLASSES,
};

/* Constant once loaded: the verifier removes what is switched off. */
struct settings {
    __u64 tracepoint_period;
    __u64 signature_bits; /* of a return address, under pointer authentication */
    __u32 scope;
    __u32 cpu_timelines;
    __u32 scheduling;
    __u32 call_graph;
    __u32 stack_bytes;
    __u32 wake_bytes;
    __u32 ring_sixteenth_bits;
    __u32 stack_changes;
    __u32 scratch_levels;
    __u32 hide_self;
    __u32 urgent_forks;                  /* a new process waits for its probes */
    __u32 only_uid;                      /* of a cgroup, only this user's tasks; 0 for all */
    char cgroup_name[CGROUP_NAME_BYTES]; /* of the container to follow, or empty */
};

enum visit_purpose {
    VISIT_SELECT, /* find the tasks in scope */
    VISIT_STATES, /* say what each of them is doing */
    VISIT_CPU_TIMES,
};

struct control {
    __u64 pid_namespace; /* ours; nothing is in scope until the first visit has set it */
    __u64 cgroup_id;
    __u32 pid_level;
    __u32 own_pid;
    __u32 visit_purpose;
    __u32 recording;     /* task records flow before this is set, for the mappings' sake */
    __u32 launching_pid; /* our child, until it has become the command */
    __u32 ignores_mappings;
    __u32 launched_pid; /* as we see it */
    __u32 padding[5];
    __u32 lost_tasks;
    __u32 unsignalled_tasks;
};

/* One cache line per ring. */
struct ring_counters {
    __u32 lost;
    __u32 unsignalled_bytes;
    __u64 occurrences;   /* of what the ring's programs count: a sampled tracepoint, system calls, sleeps */
    __u16 hotplug_steps; /* of this CPU; in its first ring only */
    __u16 visited;       /* by a task in scope; likewise */
    __u32 occupant;      /* as last reported; likewise */
    __u32 last_tid;      /* the last task in scope that left this CPU; likewise */
    __u32 sent;
    __u64
        spent_ns; /* from the records' time stamps until they were in the ring; estimated from some of them */
    __u64 timed_until;     /* the end of the last of those, since several records may share a stamp */
    __u64 compared_at;     /* in its first ring only: the time of a switch, */
    __u64 scheduler_clock; /* and what the scheduler's clock said then */
};

/* Of the rings of tasks, scheduling and samples. Each other source numbers its own. */
enum record_kind {
    RECORD_TASK_BORN,
    RECORD_TASK_FOUND, /* it ran before it came into scope */
    RECORD_TASK_STATE,
    RECORD_TASK_CPU_TIME, /* of one that outlives a journal */
    RECORD_TASK_RENAMED,
    RECORD_TASK_EXEC,
    RECORD_TASK_EXITED,
    RECORD_TASK_LEFT, /* the scope */
    RECORD_TASK_CGROUP,
    RECORD_CPU_OFFLINE, /* a task record, with the CPU's last occupant as its tid */
    RECORD_SWITCH,
    RECORD_MISSED_SWITCH,
    RECORD_WAKE,
    RECORD_SAMPLE,
};

/* Stored in journals: append only. */
enum task_state {
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_SLEEPING,
    STATE_BLOCKED,
    STATE_EXITED,
};

struct record_header {
    __u64 time;
    __u32 lost; /* in this ring so far, which places each gap between two records */
    __u16 kind;
    __u16 detail;
};

/* Stored in journals: append only. */
enum task_flag {
    TASK_IS_KERNEL = 1,
    TASK_IS_BYSTANDER = 2, /* out of scope, and only named on the CPUs' timelines */
};

/* detail: task flags */
struct task_record {
    struct record_header header;
    __u32 tid;
    __u32 pid;
    __u32 visible_tid; /* in our PID namespace */
    __u32 visible_pid;
    __u32 own_pid;    /* in the task's PID namespace */
    __u32 parent_pid; /* 0 when out of scope */
    __u32 value;      /* born: the creator; state: a task_state; exec: the old tid; exited: the wait status */
    __u32 cpu;
    __u64 cpu_time; /* as getrusage counts it */
    __u64 address;  /* of the task, which an exec by a second thread puts under another tid */
    char comm[COMM_BYTES];
    char path[]; /* exec: the file, in EXEC_PATH_BYTES; cgroup: its name, in CGROUP_NAME_BYTES */
};

/* Stored in journals: append only. */
enum waker_kind {
    WAKER_THREAD,
    WAKER_INTERRUPT,
    WAKER_KERNEL_THREAD,
};

/* A switch from one task to another, with the state left in as detail; or a waker, its kind and the task
 * woken. */
struct sched_record {
    struct record_header header;
    __u32 from;
    __u32 to;
};

/* The kernel did not report the switch to this task, which is on the CPU. */
struct missed_switch_record {
    struct record_header header;
    __u64 switched_at;
    __u64 to;
};

enum sample_flag {
    SAMPLE_IN_KERNEL = 1,
    SAMPLE_HAS_USER = 2,
    SAMPLE_KERNEL_CHAIN = 4,
    SAMPLE_USER_CHAIN = 8,
};

/* Return addresses, innermost first. They are sent once; later samples name the slot alone. */
struct chain_reference {
    __u16 slot;
    __u16 sent; /* words that follow, or CHAIN_KNOWN */
};

#define CHAIN_KNOWN 0xffffU

struct stack_window {
    __u64 address;
    __u8 bytes[PAGE_BYTES];
};

/*
 * detail: sample flags. Then the kernel chain, and for a task with a user half:
 * under dwarf the registers, stack_bytes from the red zone up, and the windows; otherwise a pointer_leaf and
 * the chain, which ends with 0 if the pointers did.
 */
struct sample_record {
    struct record_header header;
    __u32 tid;
    __u32 pid;
    union {
        __u64 period;
        __u64 scratch_level; /* where it is not a sample */
    };
    __u64 ip;
    __u64 first_frame; /* where the process's stack began */
    struct chain_reference kernel_chain;
    struct chain_reference user_chain;
    __u32 stack_bytes;
    __u32 unchanged_bytes; /* follow those in the stack, and are as in this CPU's last snapshot */
    __u64 window_count;
};

/* Pages beyond a thread's snapshot that the unwinder lacked. */
struct window_list {
    __u64 count;
    __u64 pages[WINDOWS_MAX];
};

#define SAMPLE_FIXED_BYTES \
    (sizeof(struct sample_record) + sizeof(__u64) * (KERNEL_DEPTH_MAX + REGISTER_WORDS))

/* Per-CPU memory in which a sample is put together, since its size is known only at the end. */
struct sample_scratch {
    __u64 chain_hashes[2][CHAIN_SLOTS];
    __u64 claimed; /* its level, while it is in use */
    __u64 cursor;  /* loops keep their state here, where the verifier does not follow it */
    __u64 hijacked;
    __u64 hash;
    __u64 length;
    __u64 mirrored_bytes; /* at the end of the last snapshot's copy, which the loader also has */
    struct sample_record record;
};

/* Counted from the record. That copy comes last, with room for the verifier's worst case. */
#define LAST_SNAPSHOT_OFFSET(stack_bytes) \
    (SAMPLE_FIXED_BYTES + (stack_bytes) + 2UL * PAGE_BYTES + WINDOWS_MAX * sizeof(struct stack_window))
#define SAMPLE_SCRATCH_BYTES(stack_bytes, changes)                       \
    (sizeof(struct sample_scratch) + LAST_SNAPSHOT_OFFSET(stack_bytes) + \
     ((changes) ? 2UL * (stack_bytes) + PAGE_BYTES : 0))

_Static_assert(sizeof(struct ring_counters) == 64, "rings must not share a cache line");
_Static_assert(sizeof(struct sched_record) == 24, "the most frequent record stays small");
_Static_assert(sizeof(struct sample_record) % 8 == 0, "words follow a sample");
