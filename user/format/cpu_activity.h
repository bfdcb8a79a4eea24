/* The fields of the entries about interrupts, idle states and frequencies. Append only. */
#pragma once

#include "activity_records.h"

/* ENTRY_IRQ, with a device's name as text; ENTRY_IRQ_NAME has the first two, and names the others. */
enum irq_field {
    IRQ_CLASS,
    IRQ_NUMBER,
    IRQ_STEP,
    IRQ_TID,
    IRQ_IDLE_STATE,
};

/* ENTRY_IDLE_STATE, in the session's stream; text: its name */
enum idle_state_field {
    IDLE_STATE_CPU,
    IDLE_STATE_NUMBER,
    IDLE_STATE_RESIDENCY, /* nanoseconds from which it pays */
    IDLE_STATE_DISABLED,
};

/* In place of a state, past the kernel's 10. It is given as found, at any time, and lasts until the CPU acts.
 */
#define CPU_OFFLINE 15U

/* ENTRY_IDLE */
enum idle_field {
    IDLE_FROM,
    IDLE_TO,
    IDLE_FOUND_CPU, /* plus one: it was not a change, but that CPU's state just after the start */
};

/* ENTRY_FREQUENCY */
enum frequency_field {
    FREQUENCY_CPU,
    FREQUENCY_KILOHERTZ,
};
