/* Numbers as people type them: either letter case, spaces around and before the unit. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

/* "2", "1.5s", "20us", "2m". A bare number counts seconds. */
bool units_parse_time(const char *text, uint64_t *nanoseconds, GError **error);

/* For a threshold of microseconds, where no unit goes without saying: the only bare number is 0. */
bool units_parse_short_time(const char *text, uint64_t *nanoseconds, GError **error);

/* "256K", "1.5GiB"; K, KB and KiB all mean 1024. A bare number counts units of `bare_bytes`. */
bool units_parse_size(const char *text, uint64_t bare_bytes, uint64_t *bytes, GError **error);

/* A whole number: "997", "10k", "1e6", "2kHz". */
bool units_parse_count(const char *text, uint64_t *count, GError **error);

/* The index in `choices`, which ends with NULL. */
bool units_parse_choice(const char *text, const char *const *choices, int *index, GError **error);

bool units_is_bare_number(const char *text);
/* "ms", "MiB", "kHz" or "%". */
bool units_is_unit(const char *word);
