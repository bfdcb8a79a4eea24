/* The small text files and folders of /proc and /sys, where absence is an answer and not an error. */
#pragma once

#include <glib.h>

/* The contents without surrounding space. NULL when unreadable. */
char *kernel_file_read(const char *path_format, ...) G_GNUC_PRINTF(1, 2);

/* The entries' names, sorted. Empty when unreadable. */
GStrv kernel_folder_list(const char *path_format, ...) G_GNUC_PRINTF(1, 2);

/* For qsort over an array of strings. */
int compare_strings(const void *left, const void *right);
