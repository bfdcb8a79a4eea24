#include "record/probes/return_safety.h"

/* A handler on another stack, or one that switches stacks, can interrupt even a leaf. So can unknown code. */
static const char *const switching[] = {"sigaltstack",
                                        "sigstack",
                                        "swapcontext",
                                        "setcontext",
                                        "makecontext",
                                        "pthread_setcanceltype",
                                        "dlopen",
                                        "dlmopen",
                                        "dlsym",
                                        "dlvsym",
                                        "mcount",
                                        "_mcount",
                                        "__fentry__",
                                        "__cyg_profile_func_enter",
                                        "seccomp_load",
                                        "prctl",
                                        NULL};
static const char *const handling[] = {"signal",      "sigaction",     "sigset", "bsd_signal",
                                       "sysv_signal", "__sysv_signal", NULL};
static const char *const unwinding[] = {"__cxa_throw",
                                        "_Unwind_RaiseException",
                                        "_Unwind_Resume",
                                        "_Unwind_Backtrace",
                                        "_Unwind_ForcedUnwind",
                                        "_dl_find_object",
                                        "dl_iterate_phdr",
                                        "backtrace",
                                        "pthread_exit",
                                        "pthread_cancel",
                                        "thrd_exit",
                                        "longjmp",
                                        "_longjmp",
                                        "siglongjmp",
                                        "__longjmp_chk",
                                        NULL};
static const char *const calling_back[] = {
    "qsort",  "qsort_r",      "bsearch",     "ftw",         "nftw",     "nftw64", "tsearch",
    "twalk",  "pthread_once", "call_once",   "fopencookie", "mprotect", "vfork",  "clone",
    "setjmp", "_setjmp",      "__sigsetjmp", "getcontext",  NULL};
static const char *const spawning[] = {
    "fork",        "vfork",        "_Fork",   "clone",   "daemon",       "forkpty",   "system", "popen",
    "posix_spawn", "posix_spawnp", "wordexp", "execl",   "execle",       "execlp",    "execv",  "execve",
    "execveat",    "execvp",       "execvpe", "fexecve", "pthread_exit", "thrd_exit", NULL};

bool return_safety_depends_on(const char *import)
{
    const char *const *const lists[] = {switching, handling, unwinding, calling_back, spawning};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        if (g_strv_contains(lists[i], import))
            return true;
    return false;
}

static bool imports_any(const struct linkage *linkage, const char *const *names)
{
    for (; *names; names++)
        if (g_hash_table_contains(linkage->imports, *names))
            return true;
    return false;
}

struct return_safety return_safety_of(const struct linkage *linkage)
{
    if (!linkage->is_complete)
        return (struct return_safety){0};
    bool unwinds = imports_any(linkage, unwinding);
    return (struct return_safety){
        .leaves_stacks_alone =
            !imports_any(linkage, switching) && !(unwinds && imports_any(linkage, handling)),
        .has_plain_imports = linkage->has_only_libc && !unwinds && !imports_any(linkage, calling_back),
        .stays_alone = !imports_any(linkage, spawning),
    };
}
