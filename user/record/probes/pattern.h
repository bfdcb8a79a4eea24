/* What the user asks to probe. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    PROBED_FUNCTIONS_MAX = 1000 /* in one binary, or in the kernel */
};

enum pattern_kind {
    PATTERN_FUNCTION,
    PATTERN_MARKER,
    PATTERN_KERNEL,
    PATTERN_OF_FAMILY, /* plus its index; the family stands in for the binary and the glob */
};

struct probe_family;

struct probe_pattern {
    enum pattern_kind kind;
    char *text;   /* as typed */
    char *binary; /* a path or a name; for the kernel a module, or NULL */
    char *glob;   /* for a marker PROVIDER:NAME */
};

struct probe_pattern *pattern_parse(enum pattern_kind kind, const char *text, GError **error);
void pattern_free(void *pointer);

/* What follows "uprobe:", as bpftrace has it, or "uprobe ", as --list-probes prints it. Otherwise NULL. */
const char *pattern_skip_kind(enum pattern_kind kind, const char *text);

/* Whether the glob has the form PROVIDER:NAME. */
bool pattern_has_provider(const struct probe_pattern *pattern);

/* NULL for one that the user gave. */
const struct probe_family *pattern_family(const struct probe_pattern *pattern);

const char *pattern_option(const struct probe_pattern *pattern);

/* Spaces do not count, and a name such as operator[] also matches itself. */
bool pattern_matches(const struct probe_pattern *pattern, const char *name);

/* Whether a function that these patterns selected was asked for by its name, and not just by a wildcard. */
bool patterns_spell_out(const GPtrArray *patterns, const char *name);

/* Whether the pattern's binary is this path, or names its file: "m" and "libm" both name libm.so.6. */
bool pattern_names_file(const struct probe_pattern *pattern, const char *path);

/* "Did you mean ...? ", or "" when none of the names is near. */
char *pattern_suggest(const struct probe_pattern *pattern, const GPtrArray *names);
