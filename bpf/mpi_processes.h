/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Who a process is: its job by its environment, which a short one takes along, and its rank by its library.
 */
#pragma once

#include "mpi_handles.h"

enum {
    ENVIRONMENT_STEPS_MAX = 32768,
    WORLD_ATTEMPTS_MAX = 4,
    WORLD_SEARCH_WORDS = 16384,
    TYPE_HEAD_WORDS = 8,
};

struct mm_struct___environment {
    unsigned long env_start;
    unsigned long env_end;
} __attribute__((preserve_access_index));

static __u32 last_serial;

struct environment_walk {
    struct probed_rank *process;
    __u64 at;
    __u64 end;
    __u64 continues; /* a long variable is read in parts */
    union {
        char text[MPI_VARIABLE_BYTES];
        __u64 words[MPI_VARIABLE_NAME_WORDS];
    };
};

static long keep_if_named(__u64 index, struct environment_walk *walk)
{
    if (index >= MPI_VARIABLES)
        return 1;
    __u64 differences = 0;
#pragma unroll
    for (__u32 i = 0; i < MPI_VARIABLE_NAME_WORDS; i++)
        differences |=
            (walk->words[i] ^ mpi_settings.variable_names[index][i]) & mpi_settings.variable_masks[index][i];
    if (!differences)
        bpf_probe_read_user_str(walk->process->record.variables[index], MPI_VARIABLE_BYTES, (void *)walk->at);
    return 0;
}

static long read_variable(__u32 index, struct environment_walk *walk)
{
    long length =
        walk->at < walk->end ? bpf_probe_read_user_str(walk->text, sizeof walk->text, (void *)walk->at) : 0;
    if (length <= 0)
        return 1;
    if (!walk->continues)
        bpf_loop(MPI_VARIABLES, keep_if_named, walk, 0);
    walk->continues = length == sizeof walk->text;
    walk->at += length - walk->continues;
    return 0;
}

static __always_inline __u32 find_launcher(struct task_struct *task)
{
    const char wanted[COMM_BYTES] __attribute__((aligned(WORD))) = HYDRA_PROXY;
    for (int i = 0; i < LAUNCHER_DEPTH_MAX; i++) {
        task = BPF_CORE_READ(task, real_parent, group_leader);
        __u64 name[COMM_BYTES / WORD];
        bpf_core_read(name, sizeof name, &task->comm);
        if (name[0] == ((const __u64 *)wanted)[0] && name[1] == ((const __u64 *)wanted)[1])
            return visible_id(BPF_CORE_READ(task, thread_pid));
    }
    return 0;
}

SUBPROGRAM int process_introduce(struct probed_rank *process)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct mm_struct___environment *memory = (void *)task->mm;
    struct environment_walk walk = {
        process, BPF_CORE_READ(memory, env_start), BPF_CORE_READ(memory, env_end), false, {{0}}};
    bpf_loop(ENVIRONMENT_STEPS_MAX, read_variable, &walk, 0);
    process->record.pid = task->tgid;
    process->record.launcher = find_launcher(task);
    process->serial = __sync_fetch_and_add(&last_serial, 1) + 1;
    return 0;
}

struct world_search {
    struct mpi_library *library;
    __u64 middle;
    __u64 object_bytes;
};

/* No symbol names MPICH's built-in communicators, but they are defined beside its pool's first objects. */
static long look_for_world(__u32 index, struct world_search *search)
{
    __u64 distance = (__u64)index / 2 * WORD;
    __u64 address = index & 1 ? search->middle - distance : search->middle + distance;
    if ((__u32)user_int(address) != MPICH_WORLD ||
        (__u32)user_int(address + search->object_bytes) != MPICH_SELF)
        return 0;
    search->library->world = address;
    search->library->self = address + search->object_bytes;
    return 1;
}

/* Two pair types are the first in the pool, and their sizes are known. */
static __always_inline __u32 mpich_type_size_offset(__u64 pool)
{
    __u64 smaller = mpich_object(pool, MPICH_FLOAT_INT);
    __u64 larger = mpich_object(pool, MPICH_DOUBLE_INT);
    for (__u32 offset = WORD; offset < TYPE_HEAD_WORDS * WORD; offset += WORD)
        if (user_word(smaller + offset) == sizeof(float) + sizeof(int) &&
            user_word(larger + offset) == sizeof(double) + sizeof(int))
            return offset;
    return 0;
}

/* Sets the process's rank and size, if the library is initialised and is as we read it from its file. */
SUBPROGRAM int process_find_world(struct probed_rank *process, struct probed_mpi_call *call)
{
    struct mpi_library *library = &process->library;
    process->attempts++;
    *library = call->function.library;
    library->saw_init = call->function.action == ACTION_INIT;
    if (library->abi == ABI_MPICH) {
        struct world_search search = {library, user_word(library->comm_pool),
                                      mpich_object_bytes(library->comm_pool)};
        bpf_loop(WORLD_SEARCH_WORDS, look_for_world, &search, 0);
        library->type_size_offset = mpich_type_size_offset(library->type_pool);
    } else {
        library->world = user_word(library->world);
        library->self = user_word(library->self);
    }
    struct mpi_event *found = &call->outgoing.event;
    read_membership(library, library->self, found);
    if (found->size != 1 || !library->type_size_offset)
        return 0;
    read_membership(library, library->world, found);
    process->record.rank = found->rank;
    barrier();
    process->record.size = found->size;
    process->is_reported = false;
    return 0;
}

/* Prepares the call for decoding, if it can be. */
SUBPROGRAM int process_recognize(struct probed_mpi_call *call, bool is_initialized)
{
    __u32 pid = bpf_get_current_pid_tgid() >> 32;
    struct probed_rank *process = find_or_add(&mpi_processes, &pid);
    call->is_decoded = false;
    if (!process)
        return 0;
    if (!process->serial)
        process_introduce(process);
    if (is_initialized && !process->record.size && call->function.library.abi != ABI_UNKNOWN &&
        process->attempts < WORLD_ATTEMPTS_MAX)
        process_find_world(process, call);
    if (!process->is_reported && call->is_open_call) {
        process->record.header =
            (struct record_header){.time = call->outgoing.header.time, .kind = RECORD_MPI_PROCESS};
        process->is_reported = ring_send(RING_CALLS, &process->record.header, sizeof process->record);
    }
    call->serial = process->serial;
    /* A process may have a second library, such as one that translates another's ABI. */
    call->is_decoded = process->record.size && call->function.library.abi == process->library.abi;
    if (call->is_decoded)
        call->function.library = process->library;
    return 0;
}
