/*
 * Which files the sandbox that names one binary's frames is given. Debug information may name any path, and
 * root must not read on its author's behalf. So it gets only ELF files, and only those that the binary's
 * owner may read or owns. Once the binary is gone from its path, nothing tells who that was, and it gets only
 * what everybody may read.
 */
#pragma once

#include "symbols/elf/identity.h"

struct debug_access;

/* Both arguments must outlive the result. */
struct debug_access *debug_access_new(const char *binary, const struct file_identity *identity);
void debug_access_free(struct debug_access *access);

/* A descriptor, or -1. The context is a struct debug_access. */
int debug_access_open(void *context, const char *path);

/* The first file that root could have read and was refused; or NULL. */
const char *debug_access_refused(const struct debug_access *access);
