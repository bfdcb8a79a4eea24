/* The text of source files. An archive's paths are untrusted, so only files below --source-dir are read. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct source_files;

/* `folders` may be NULL, for none. */
struct source_files *source_files_new(const GPtrArray *folders);
void source_files_free(struct source_files *files);

/* Its lines, with spaces for tabs; NULL when no folder has a file whose path is an end of `path`. */
const GPtrArray *source_files_lines(struct source_files *files, const char *path);

/* NULL where that gives none. Warns of a file that is too short to be the one that was compiled. */
const char *source_files_line(struct source_files *files, const char *path, uint32_t line);
