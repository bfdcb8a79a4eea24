/*
 * When one CPU's sampling timers fire.
 *
 * The kernel ends a sleep early if any timer interrupts within the sleep's slack. So the wake-ups of a thread
 * that sleeps often fall into step with a regular timer, and its short bursts of work are missed, or always
 * hit. Where recorded threads sleep, the one timer gives way to several slower ones with the same rate in
 * all, whose periods are drawn at random again and again.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

enum {
    SAMPLE_TIMERS = 4,
    ALL_SAMPLE_TIMERS = (1 << SAMPLE_TIMERS) - 1,
};

struct sample_timers {
    uint64_t mean_period;
    uint64_t periods[SAMPLE_TIMERS]; /* 0 for a timer that is stopped */
    uint64_t started_at[SAMPLE_TIMERS];
    double owed; /* samples, since a timer that starts anew forgets the part of its period that had passed */
    double recent_sleeps;
    uint64_t updated_at;
    uint64_t drawn_at;
    unsigned next_pair;
};

/* The first timer alone, with that period. */
void sample_timers_init(struct sample_timers *timers, uint64_t period, uint64_t now);

/*
 * Takes the number of times that recorded threads fell asleep on the CPU since the last update. Returns a bit
 * for each timer that is to stop, or to start anew with its period.
 */
unsigned sample_timers_update(struct sample_timers *timers, uint64_t sleeps, uint64_t now, GRand *random);
