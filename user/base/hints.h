/*
 * The next steps that a message suggests. A step is left out if it names an option that was given already,
 * that conflicts with one that was, or that takes privileges which the recording lacks.
 */
#pragma once

#include <stdbool.h>

#include "base/units.h"

/* The most that --stack-size and -m take. */
#define STACK_BYTES_MOST (512 * KIB)
#define RING_BYTES_MOST (1024 * MIB)

/* How the notice of a recording through plain perf events begins. */
#define NOTICE_WITHOUT_BPF "without BPF"

/* `value` is NULL for a switch. Note each spelling: "-s" and "--syscall". */
void hints_note_option(const char *spelling, const char *value);
void hints_note_lack_of_bpf(void);

/* For messages about a recording that another process made. `notices` may be NULL. */
void hints_note_recording(const char *command_line, const char *notices);
/* Who finds the options in such a command line, and notes them. */
void hints_set_parser(void (*parse)(const char *command_line));

/*
 * A step is a phrase that names options, such as "use --call-graph=fp" or "-e cpu-clock". One that begins
 * with "raise" or "lower" may change a given option, and one that begins with "leave out" needs it to be
 * given.
 */
bool hint_applies(const char *step);

/*
 * The steps that apply, as a sentence after `lead`; or "" if none does. The string is never freed.
 *     HINT("\n", "raise -m", "lower -F")        "\nRaise -m, or lower -F."
 *     HINT(" Count it with ", "-E", "-t")       " Count it with -E or -t."
 */
#define HINT(lead, ...) hint_join(lead, (const char *const[]){__VA_ARGS__, NULL})
const char *hint_join(const char *lead, const char *const *steps);

/* The same, for a view that lacks its data. Where only privileges are in the way, it says that instead. */
#define HINT_TO_RECORD(lead, ...) hint_to_record(lead, (const char *const[]){__VA_ARGS__, NULL})
const char *hint_to_record(const char *lead, const char *const *steps);
