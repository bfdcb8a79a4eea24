/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * A number for each open descriptor of each process. The loader gets its path when it is first used, which
 * covers those that were inherited, passed, or open before we came.
 */
#pragma once

#include "call_sending.h"
#include "file_types.h"

enum {
    PATH_STEPS_MAX = 512
};

struct handle_key {
    __u32 pid;
    __u32 descriptor;
};

/* A descriptor can be closed unseen, and its number, its process's and its file's memory be used again. */
struct descriptor_handle {
    __u64 file;
    __u64 inode;
    __u64 operations; /* anonymous files share one inode */
    __u64 process_start;
    __u32 generation;
    __u32 number;
};

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct handle_key);
    __type(value, struct descriptor_handle);
} handles SEC(".maps");

struct path_walk {
    struct sample_scratch *scratch; /* its cursor is the dentry, and its hash the vfsmount */
    __u64 root_dentry;
    __u64 root_mount;
};

static long add_path_name(__u32 index, struct path_walk *walk)
{
    struct sample_scratch *scratch = walk->scratch;
    struct handle_record *record = (void *)&scratch->record;
    struct dentry *dentry = (void *)scratch->cursor;
    struct vfsmount *visible = (void *)scratch->hash;
    if (dentry == BPF_CORE_READ(visible, mnt_root) || (__u64)dentry == walk->root_dentry) {
        struct mount *mount = (void *)visible - bpf_core_field_offset(struct mount, mnt);
        struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
        bool at_root = (__u64)dentry == walk->root_dentry && (__u64)visible == walk->root_mount;
        if (at_root || (parent == mount && dentry == BPF_CORE_READ(visible, mnt_root))) {
            record->header.detail = true;
            return 1;
        }
        if (dentry == BPF_CORE_READ(visible, mnt_root)) {
            scratch->cursor = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
            scratch->hash = (__u64)parent + bpf_core_field_offset(struct mount, mnt);
            return 0;
        }
    }
    long bytes =
        bpf_probe_read_kernel_str(record_at(scratch, sizeof *record + record->names_bytes, PATH_BYTES),
                                  NAME_BYTES, BPF_CORE_READ(dentry, d_name.name));
    if (bytes <= 0)
        return 1;
    record->names_bytes += bytes;
    scratch->cursor = (__u64)BPF_CORE_READ(dentry, d_parent);
    return scratch->cursor == (__u64)dentry || sizeof *record + record->names_bytes > PATH_BYTES;
}

/* 0 when it could not be sent. */
static __noinline __u32 send_handle(struct task_struct___files *task, struct file *file, __u32 descriptor,
                                    __u64 time)
{
    struct sample_scratch *scratch = scratch_claim();
    if (!scratch)
        return 0;
    struct handle_record *record = (void *)&scratch->record;
    __u32 number = __sync_fetch_and_add(&call_control.last_handle, 1) + 1;
    *record = (struct handle_record){
        .header = {.time = time, .kind = RECORD_HANDLE},
        .handle = number,
        .descriptor = descriptor,
        .flags = BPF_CORE_READ(file, f_flags),
        .file_system = BPF_CORE_READ(file, f_inode, i_sb, s_magic),
        .inode = BPF_CORE_READ(file, f_inode, i_ino),
    };
    scratch->cursor = (__u64)BPF_CORE_READ(file, f_path.dentry);
    scratch->hash = (__u64)BPF_CORE_READ(file, f_path.mnt);
    struct path_walk walk = {scratch, (__u64)BPF_CORE_READ(task, fs, root.dentry),
                             (__u64)BPF_CORE_READ(task, fs, root.mnt)};
    bpf_loop(PATH_STEPS_MAX, add_path_name, &walk, 0);
    __u64 size = sizeof *record + record->names_bytes;
    barrier_var(size);
    bool sent = size <= PATH_BYTES + NAME_BYTES && ring_send(RING_CALLS, &record->header, size);
    scratch_release(scratch);
    return sent ? number : 0;
}

/* 0 when the descriptor is not open. With `is_new`, it has just been made; `time` may be 0 for now. */
static __noinline __u32 handle_of(struct task_struct *plain, __u32 descriptor, bool is_new, __u64 time)
{
    struct task_struct___files *task = (void *)plain;
    struct fdtable *table = task->files->fdt;
    struct file *file = NULL;
    if (descriptor < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + descriptor);
    if (!file)
        return 0;
    struct handle_key key = {plain->tgid, descriptor};
    struct descriptor_handle now = {(__u64)file,
                                    BPF_CORE_READ(file, f_inode, i_ino),
                                    (__u64)BPF_CORE_READ(file, f_op),
                                    task->group_leader->start_time,
                                    call_control.generation,
                                    0};
    const struct descriptor_handle *known = is_new ? NULL : bpf_map_lookup_elem(&handles, &key);
    if (known && known->file == now.file && known->inode == now.inode &&
        known->operations == now.operations && known->process_start == now.process_start &&
        known->generation == now.generation)
        return known->number;
    now.number = send_handle(task, file, descriptor, time ? time : bpf_ktime_get_ns());
    if (now.number)
        bpf_map_update_elem(&handles, &key, &now, BPF_ANY);
    return now.number;
}

/* The number that it had, or 0. */
static __always_inline __u32 handle_forget(struct task_struct *task, __u32 descriptor)
{
    struct handle_key key = {task->tgid, descriptor};
    const struct descriptor_handle *known = bpf_map_lookup_elem(&handles, &key);
    if (!known)
        return 0;
    bool is_own = known->process_start == ((struct task_struct___files *)task)->group_leader->start_time;
    __u32 number = is_own ? known->number : 0;
    bpf_map_delete_elem(&handles, &key);
    return number;
}
