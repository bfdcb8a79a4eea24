/* Where a result goes: the file named by -o, or standard output for NULL and "-". */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#define GZIP_ENDING ".gz"

/* They refuse a name whose ending promises a format that would not be written. */
bool destination_check_file(const char *path, GError **error);
bool destination_check_folder(const char *path, GError **error);

/*
 * Replaces a file's contents, but never follows a symbolic link to it, and spares a recording's own files.
 * Compresses where the name ends in GZIP_ENDING.
 */
FILE *destination_open(const char *path, GError **error);

/* False if any write failed. */
bool destination_close(FILE *out, const char *path, GError **error);
