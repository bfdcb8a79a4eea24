/*
 * A launcher, a script or `env` that sets LD_PRELOAD for a rank replaces the recorder's value. This puts our
 * library back, after theirs. It may run in the child of a vfork, so it allocates nothing.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>
#include <stdarg.h>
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
typedef __typeof__(posix_spawn) spawn_function;

/* Either of the two functions, with what it takes besides the variables. */
struct next_program {
    exec_function *const *exec;
    const char *program;
    char *const *arguments;
    spawn_function *const *spawn;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static exec_function *next_execve;
static exec_function *next_execvpe;
static spawn_function *next_spawn;
static spawn_function *next_spawnp;
static const char *own_path;

__attribute__((constructor)) static void find_next(void)
{
    next_execve = dlsym(RTLD_NEXT, "execve");
    next_execvpe = dlsym(RTLD_NEXT, "execvpe");
    next_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    next_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
    own_path = symbols_file_of(&own_path);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static int launch_as_given(const struct next_program *launch, char *const variables[])
{
    return launch->exec ? (*launch->exec)(launch->program, launch->arguments, variables)
                        : (*launch->spawn)(launch->child, launch->program, launch->actions,
                                           launch->attributes, launch->arguments, variables);
}

/* Whoever empties the list, or drops our variable, means to be rid of us. */
static int launch_with_library(const struct next_program *launch, char *const variables[])
{
    if (!own_path)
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
        return launch_as_given(launch, variables);
    char *longer = alloca(strlen(list) + strlen(own_path) + 2);
    stpcpy(stpcpy(stpcpy(longer, list), ":"), own_path);
    char **changed = alloca((count + 1) * sizeof *changed);
    for (size_t i = 0; i <= count; i++)
        changed[i] = variables[i] == list ? longer : variables[i];
    return launch_as_given(launch, changed);
}

static int exec_vector(exec_function *const *next, const char *program, char *const arguments[],
                       char *const variables[])
{
    return launch_with_library(
        &(struct next_program){.exec = next, .program = program, .arguments = arguments}, variables);
}

/* The arguments end with NULL, and the variables may follow that. */
static int exec_list(exec_function *const *next, const char *program, const char *first, va_list rest,
                     bool has_variables)
{
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char **arguments = alloca((count + 1) * sizeof *arguments);
    memcpy(arguments, &first, sizeof first);
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec_vector(next, program, arguments, has_variables ? va_arg(rest, char *const *) : environ);
}

#define EXEC_LIST(name, next, has_variables)                                  \
    EXPORTED int name(const char *program, const char *first, ...)            \
    {                                                                         \
        va_list rest;                                                         \
        va_start(rest, first);                                                \
        int result = exec_list(&(next), program, first, rest, has_variables); \
        va_end(rest);                                                         \
        return result;                                                        \
    }

#define SPAWN(name, next)                                                                                    \
    EXPORTED int name(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,          \
                      const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]) \
    {                                                                                                        \
        return launch_with_library(                                                                          \
            &(struct next_program){NULL, program, arguments, &(next), child, actions, attributes},           \
            variables);                                                                                      \
    }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter)
EXPORTED int execve(const char *program, char *const arguments[], char *const variables[])
{
    return exec_vector(&next_execve, program, arguments, variables);
}

EXPORTED int execv(const char *program, char *const arguments[])
{
    return exec_vector(&next_execve, program, arguments, environ);
}

EXPORTED int execvpe(const char *program, char *const arguments[], char *const variables[])
{
    return exec_vector(&next_execvpe, program, arguments, variables);
}

EXPORTED int execvp(const char *program, char *const arguments[])
{
    return exec_vector(&next_execvpe, program, arguments, environ);
}

EXEC_LIST(execl, next_execve, false)
EXEC_LIST(execle, next_execve, true)
EXEC_LIST(execlp, next_execvpe, false)
SPAWN(posix_spawn, next_spawn)
SPAWN(posix_spawnp, next_spawnp)
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter)
