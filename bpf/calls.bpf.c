// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* The state that all sources of calls share, and what becomes of it at an exec and an exit. */
#include "calls.h"

const volatile struct call_settings call_settings = {0};
struct call_control call_control = {0};

struct recursion_search {
    struct thread_calls *calls;
    int flag;
};

static long find_outer_call(__u32 level, struct recursion_search *search)
{
    if (call_at(search->calls, level)->function != innermost_call(search->calls)->function)
        return 0;
    search->flag = CALL_RECURSIVE;
    return 1;
}

__noinline int recursion_flag(__u32 tid)
{
    struct recursion_search search = {calls_find_if_enabled(tid), 0};
    if (search.calls)
        bpf_loop(search.calls->depth - 1, find_outer_call, &search, 0);
    return search.flag;
}

/* Those of the old program never return, and execve cannot outlast a call that it is in. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(calls_executed, struct task_struct *task, int old_tid)
{
    struct thread_calls *calls = calls_find(old_tid);
    if (!calls || !control.recording || !calls_lock(calls))
        return 0;
    __u64 time = bpf_ktime_get_ns();
    /* A second thread takes over the main thread's id, and its own ends. */
    if (old_tid != task->pid) {
        tallies_release(old_tid, time);
        return 0;
    }
    bool only_execve = calls->depth == 1 && innermost_call(calls)->kind == CALL_OF_SYSTEM;
    if (!only_execve)
        calls_drop_to(calls, 0, time);
    calls->too_deep = 0;
    calls_unlock(calls);
    return 0;
}

/*
 * A thread's last switch may come just after the recording has stopped, as its process has exited by then.
 * Tallies that the loader took later would be those of a thread that has ended.
 */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(calls_exiting, struct task_struct *task)
{
    struct thread_calls *calls = calls_find(task->pid);
    if (!calls || !control.recording || mark_of(task->pid) != MARK_RECORDED || !calls_lock(calls))
        return 0;
    if (calls->tallies.used)
        tallies_send(task->pid, bpf_ktime_get_ns());
    calls_unlock(calls);
    return 0;
}
