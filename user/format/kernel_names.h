/* What the archive calls the kernel's activities, for the conversion that writes and the views that read. */
#pragma once

#include "format/recursion.h"

#define BLOCK_DEVICES_GROUP "[block devices]"
#define HARD_INTERRUPTS_GROUP "[hard interrupts]"
#define SOFT_INTERRUPTS_GROUP "[soft interrupts]"
#define IDLE_STATES_GROUP "[idle states]"
#define TASKS_GROUP "[tasks]"

/* It is among the idle states. */
#define OFFLINE_REGION "[offline]"

#define FREQUENCY_METRIC "frequency"

#define BLOCK_OPERATION_ATTRIBUTE "block_operation"
#define BLOCK_STATUS_ATTRIBUTE "block_status"
#define ISSUER_ATTRIBUTE "issuer"
#define SECTOR_ATTRIBUTE "sector"
#define QUEUED_ATTRIBUTE "queued_time"
#define IRQ_ATTRIBUTE "irq"
#define ENDED_BY_ATTRIBUTE "ended_by"
#define DEEPER_STATE_ATTRIBUTE "deeper_state"
#define DEEPER_DISABLED_ATTRIBUTE "deeper_state_disabled"

/* By the name of a region group. The kernel and its modules are in brackets, like the code that has no file.
 */
static inline bool binary_is_in_kernel(const char *binary)
{
    return binary[0] == '[' &&
           !g_strv_contains((const char *const[]){"[vdso]", "[jit]", "[unknown]", FOLDED_NAME, NULL}, binary);
}
