#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/units.h"
#include "record/sample_timers.h"

#define PERIOD (NS_PER_S / 997)
#define ROUND (25 * NS_PER_MS)
#define SLACK (50 * NS_PER_US)
#define WAKE_UP (15 * NS_PER_US)

/* A CPU whose timers behave like the kernel's, and the recorder that draws their periods. */
struct cpu {
    struct sample_timers timers;
    uint64_t due[SAMPLE_TIMERS];
    uint64_t next_round;
    uint64_t round;
    uint32_t sleeps;
    GRand *random;
};

static struct cpu start_cpu(uint64_t round, GRand *random)
{
    struct cpu cpu = {.due = {PERIOD}, .next_round = round, .round = round, .random = random};
    sample_timers_init(&cpu.timers, PERIOD, 0);
    return cpu;
}

/* Returns the samples that were taken meanwhile. */
static unsigned run_until(struct cpu *cpu, uint64_t time)
{
    for (unsigned samples = 0;; cpu->next_round += cpu->round) {
        for (int i = 0; i < SAMPLE_TIMERS; i++)
            for (; cpu->timers.periods[i] && cpu->due[i] < MIN(time, cpu->next_round); samples++)
                cpu->due[i] += cpu->timers.periods[i];
        if (time <= cpu->next_round)
            return samples;
        unsigned changed = sample_timers_update(&cpu->timers, cpu->sleeps, cpu->next_round, cpu->random);
        cpu->sleeps = 0;
        for (int i = 0; i < SAMPLE_TIMERS; i++)
            if (changed & 1U << i)
                cpu->due[i] = cpu->next_round + cpu->timers.periods[i];
    }
}

/* A sample within the slack ends the sleep. Returns when the thread runs again. */
static uint64_t sleep_until(struct cpu *cpu, uint64_t time)
{
    cpu->sleeps++;
    run_until(cpu, time);
    uint64_t woken = time + SLACK;
    for (int i = 0; i < SAMPLE_TIMERS; i++)
        if (cpu->timers.periods[i])
            woken = MIN(woken, cpu->due[i]);
    woken += WAKE_UP + (uint64_t)g_rand_int_range(cpu->random, 0, 10 * NS_PER_US);
    run_until(cpu, woken);
    return woken;
}

static void both_halves_of_a_burst_get_their_samples(G_GNUC_UNUSED void **state)
{
    static const uint64_t sleeps_us[] = {100, 400, 880, 1900, 9900};
    const uint64_t half_burst = 40 * NS_PER_US;
    const unsigned bursts = 100000;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t i = 0; i < G_N_ELEMENTS(sleeps_us); i++) {
        struct cpu cpu = start_cpu(ROUND, random);
        unsigned samples[2] = {0};
        uint64_t now = 0;
        for (unsigned burst = 0; burst < bursts; burst++) {
            for (int half = 0; half < 2; half++)
                samples[half] += run_until(&cpu, now += half_burst);
            now = sleep_until(&cpu, now + sleeps_us[i] * NS_PER_US);
        }
        double expected = (double)(bursts * half_burst) * 997 / NS_PER_S;
        for (int half = 0; half < 2; half++)
            assert_in_range(samples[half], expected - 4 * sqrt(expected), expected + 4 * sqrt(expected));
    }
}

static void the_rate_holds_however_long_the_rounds_are(G_GNUC_UNUSED void **state)
{
    static const uint64_t rounds[] = {2 * NS_PER_MS, ROUND, 5 * NS_PER_S};
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (size_t i = 0; i < G_N_ELEMENTS(rounds); i++) {
        struct cpu cpu = start_cpu(rounds[i], random);
        unsigned samples = 0;
        for (uint64_t ms = 1; ms <= 100000; ms++, cpu.sleeps++)
            samples += run_until(&cpu, ms * NS_PER_MS);
        assert_int_not_equal(cpu.timers.periods[1], 0);
        assert_in_range(samples, 99700 - 100, 99700 + 100);
    }
}

static void a_cpu_without_sleepers_has_one_regular_timer(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    struct cpu cpu = start_cpu(ROUND, random);
    assert_int_equal(run_until(&cpu, 1000 * PERIOD + 1), 1000);
    assert_int_equal(cpu.timers.started_at[0], 0);
    cpu.sleeps = 100;
    run_until(&cpu, 2 * NS_PER_S);
    assert_int_not_equal(cpu.timers.periods[1], 0);
    run_until(&cpu, 5 * NS_PER_S);
    assert_memory_equal(cpu.timers.periods, ((uint64_t[SAMPLE_TIMERS]){PERIOD}), sizeof cpu.timers.periods);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_halves_of_a_burst_get_their_samples),
        cmocka_unit_test(the_rate_holds_however_long_the_rounds_are),
        cmocka_unit_test(a_cpu_without_sleepers_has_one_regular_timer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
