/*
 * How many records a process may keep. It is topped up at each whole second of the date, so that ranks that
 * are all over it keep the same stretches of time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A thread's share. All zeros is an empty one. */
struct allowance {
    int64_t records; /* the thread takes from it, and may overdraw */
    uint64_t next_try;
};

/* False while the process has none left. */
bool allowance_renew(struct allowance *allowance, uint64_t time);

static inline bool allowance_remains(struct allowance *allowance, uint64_t time)
{
    return allowance->records > 0 || (time >= allowance->next_try && allowance_renew(allowance, time));
}
