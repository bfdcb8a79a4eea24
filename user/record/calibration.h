/* What BPF cannot time from the inside, measured on this machine before the recording. */
#pragma once

#include <stdint.h>

/* The nanoseconds of one reading of the clock, which stands for the processor's speed at small things. */
double calibrate_clock(void);

/* What a timer's interrupt takes from the thread that it hits; 0 when none could be made. Takes 3 ms. */
uint64_t calibrate_interrupt(void);

/* The nanoseconds of a system call that does nothing. */
double calibrate_syscall(void);
