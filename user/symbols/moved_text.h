/*
 * Memory that took the place of a file's code. Programs copy their text onto huge pages that way, but a JIT
 * compiler may also get the addresses of a library that was closed. Only the bytes tell the two apart.
 */
#pragma once

#include "symbols/binaries.h"

struct moved_text;

/* Whether a new mapping is memory that a program can fill itself, given its path as the kernel reports it. */
bool moved_text_may_be_in(struct binary *binary, const char *reported_path,
                          const struct binary_origin *origin);
/* A copy that includes the file's headers has its build ID. */
bool moved_text_may_be_from(const struct binary *original, const struct binary *copy);

/* `original` was mapped at its file offsets plus `bias`. Takes a reference to it. */
struct moved_text *moved_text_new(struct binary *original, uint64_t bias);
/* These two pass NULL through. */
struct moved_text *moved_text_retain(struct moved_text *text);
void moved_text_release(struct moved_text *text, struct binaries *binaries);

struct binary *moved_text_original(const struct moved_text *text);
uint64_t moved_text_file_offset(const struct moved_text *text, uint64_t address);

/* Whether the page that a sample at `time` refers to holds the original's code. Threads may share `text`. */
bool moved_text_is_at(struct moved_text *text, const struct binary_origin *origin, uint64_t address,
                      uint64_t time);
