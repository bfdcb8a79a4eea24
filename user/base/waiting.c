#include "base/waiting.h"

#include "base/clock.h"
#include "base/units.h"

enum {
    CHORE_INTERVAL_MS = 2
};

static _Thread_local struct {
    void (*run)(void *context);
    void *context;
    uint64_t due;
} own_chore;

void waiting_set_chore(void (*chore)(void *context), void *context)
{
    own_chore.run = chore;
    own_chore.context = context;
}

void waiting_do_chore(void)
{
    if (!own_chore.run || clock_now() < own_chore.due)
        return;
    own_chore.run(own_chore.context);
    own_chore.due = clock_now() + NS_PER_MS;
}

int waiting_interval(int wanted_ms)
{
    return own_chore.run && wanted_ms > CHORE_INTERVAL_MS ? CHORE_INTERVAL_MS : wanted_ms;
}
