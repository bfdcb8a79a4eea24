/*
 * heat [STEPS [ORDER]]: heat spreading through a square plate, with the residual in the norm of that order.
 * It is slower than it should be, on purpose: docs/tutorial.md finds out why.
 *
 *   cc -O2 -g -fopenmp -o heat heat.c -lm
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SIZE = 512,
    LOG_EVERY = 100,
};

typedef double row[SIZE];

static row plates[2][SIZE];

static void heat_unevenly(row *plate)
{
    for (int y = 1; y < SIZE - 1; y++)
        for (int x = 1; x < SIZE - 1; x++)
            plate[y][x] = 20 + (x * x + 3 * y * y) % 81;
}

static void relax(row *next, row *last)
{
#pragma omp parallel for
    for (int y = 1; y < SIZE - 1; y++)
        for (int x = 1; x < SIZE - 1; x++)
            next[y][x] = (last[y][x] + last[y - 1][x] + last[y + 1][x] + last[y][x - 1] + last[y][x + 1]) / 5;
}

static double residual(row *next, row *last, double order)
{
    double sum = 0;
    for (int y = 1; y < SIZE - 1; y++)
        for (int x = 1; x < SIZE - 1; x++)
            sum += pow(fabs(next[y][x] - last[y][x]), order);
    return pow(sum, 1 / order);
}

static void log_progress(long step, double value)
{
    if (step % LOG_EVERY == 0)
        printf("step %ld: residual %.4f\n", step, value);
}

int main(int argc, char **argv)
{
    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 400;
    double order = argc > 2 ? strtod(argv[2], NULL) : 2;
    if (argc > 3 || steps < 1 || !(order >= 1)) {
        fputs("usage: heat [STEPS [ORDER]], each at least 1\n", stderr);
        return 2;
    }

    heat_unevenly(plates[0]);
    for (long step = 1; step <= steps; step++) {
        row *next = plates[step % 2];
        row *last = plates[(step - 1) % 2];
        relax(next, last);
        log_progress(step, residual(next, last, order));
    }
    return 0;
}
