/*
 * The names under which two archives' functions are compared. A function gains or loses its qualifier as
 * namesakes come and go between builds, so "helper" in one archive may be "helper (a.c)" in the other.
 */
#pragma once

#include "trace/reader.h"

/* Fills each array with one name for each region of its trace. The arrays must free their strings. */
void matched_names_find(const struct trace *const traces[2], GPtrArray *const names[2]);
