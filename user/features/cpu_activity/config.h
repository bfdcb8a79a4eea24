/* Which of the kernel's own activities to record. */
#pragma once

#include <stdbool.h>

struct kernel_config {
    bool block_io;
    bool interrupts;
    bool idle;
};
