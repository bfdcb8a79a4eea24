/*
 * A launcher, a script or `env` that sets LD_PRELOAD for a rank replaces the recorder's value. This puts our
 * library back, after theirs. It may run in the child of a vfork, so it allocates nothing.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "preload/settings.h"
#include "preload/symbols.h"

#define LIST "LD_PRELOAD="

enum {
    VARIABLES_MAX = 8192,
    LIST_BYTES_MAX = 16384,
};

typedef int exec_function(const char *program, char *const arguments[], char *const variables[]);

static exec_function *next_execve;
static exec_function *next_execvpe;
static const char *own_path;

__attribute__((constructor)) static void find_next(void)
{
    own_path = symbols_file_of(&own_path);
    next_execve = dlsym(RTLD_NEXT, "execve");
    next_execvpe = dlsym(RTLD_NEXT, "execvpe");
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Whoever empties the list, or drops our variable, means to be rid of us. */
static int exec_with_library(exec_function *const *next, const char *program, char *const arguments[],
                             char *const variables[])
{
    if (!*next)
        find_next();
    size_t count = 0;
    const char *list = NULL;
    bool has_recorder = false;
    for (; variables && variables[count]; count++) {
        list = starts_with(variables[count], LIST) ? variables[count] : list;
        has_recorder |= starts_with(variables[count], PRELOAD_VARIABLE "=");
    }
    if (!has_recorder || !list || !list[strlen(LIST)] || strstr(list, PRELOAD_LIBRARY) ||
        count > VARIABLES_MAX || strlen(list) > LIST_BYTES_MAX)
        return (*next)(program, arguments, variables);
    char *longer = alloca(strlen(list) + strlen(own_path) + 2);
    stpcpy(stpcpy(stpcpy(longer, list), ":"), own_path);
    char **changed = alloca((count + 1) * sizeof *changed);
    for (size_t i = 0; i <= count; i++)
        changed[i] = variables[i] == list ? longer : variables[i];
    return (*next)(program, arguments, changed);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED int execve(const char *program, char *const arguments[], char *const variables[])
{
    return exec_with_library(&next_execve, program, arguments, variables);
}

EXPORTED int execv(const char *program, char *const arguments[])
{
    return exec_with_library(&next_execve, program, arguments, environ);
}

EXPORTED int execvp(const char *program, char *const arguments[])
{
    return exec_with_library(&next_execvpe, program, arguments, environ);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
