/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What BPF tells the loader about the probes themselves. */
#pragma once

#include <linux/types.h>

/* In the detail of RECORD_TASK_EXEC: the program is privileged or unreadable, so the task lost its perf
 * events. */
#define EXEC_DROPS_EVENTS 0x8000U

/* The kernel's instruction for a uprobe, and how far past it a trap leaves the instruction pointer. */
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
typedef __u32 code_unit;
#define BREAKPOINT 0xd42000a0U
#define BREAKPOINT_ADVANCE 0U
#else
typedef __u8 code_unit;
#define BREAKPOINT 0xccU
#define BREAKPOINT_ADVANCE 1U
#endif

#define EXCERPT_BYTES 32U

/* The code around an address. A side that cannot be read is zero. */
struct code_excerpt {
    code_unit before[EXCERPT_BYTES / sizeof(code_unit)];
    code_unit from[EXCERPT_BYTES / sizeof(code_unit)];
};

/* A recorded thread got SIGTRAP from a breakpoint that the kernel knows no uprobe for. */
struct stray_trap {
    __u64 address;
    __u32 visible_pid;
    __u32 unused;
    struct code_excerpt code;
};
