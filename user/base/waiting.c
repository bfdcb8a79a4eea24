#include "base/waiting.h"

enum {
    CHORE_INTERVAL_MS = 2
};

static _Thread_local struct {
    void (*run)(void *context);
    void *context;
} own_chore;

void waiting_set_chore(void (*chore)(void *context), void *context)
{
    own_chore.run = chore;
    own_chore.context = context;
}

void waiting_do_chore(void)
{
    if (own_chore.run)
        own_chore.run(own_chore.context);
}

int waiting_interval(int wanted_ms)
{
    return own_chore.run && wanted_ms > CHORE_INTERVAL_MS ? CHORE_INTERVAL_MS : wanted_ms;
}
