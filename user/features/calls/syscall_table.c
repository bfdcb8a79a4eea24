#include "features/calls/syscall_table.h"

#include <fnmatch.h>

#include "base/message.h"
#include "base/text.h"

static const char *const native_names[SYSCALL_NUMBERS] = {
#include <syscalls_native.inc>
};

static const char *const compat_names[SYSCALL_NUMBERS] = {
#include <syscalls_compat.inc>
};

enum {
    SYSCALL_URETPROBE = 335,
    SYSCALL_UPROBE = 336,
};

/* Later than Debian 12's headers. Every architecture has the same numbers for these. */
enum {
    FIRST_RECENT = 451
};
static const char *const recent_names[] = {
    "cachestat",        "fchmodat2",      "map_shadow_stack", "futex_wake",        "futex_wait",
    "futex_requeue",    "statmount",      "listmount",        "lsm_get_self_attr", "lsm_set_self_attr",
    "lsm_list_modules", "mseal",          "setxattrat",       "getxattrat",        "listxattrat",
    "removexattrat",    "open_tree_attr", "file_getattr",     "file_setattr"};

static const struct {
    const char *names;
    struct syscall_plan plan;
} plans[] = {
    {"execve execveat", {.flags = SYSCALL_SHOWN_AT_ENTRY | SYSCALL_EXECUTES}},
    {"exit exit_group", {.flags = SYSCALL_SHOWN_AT_ENTRY}},
    {"clone clone3 fork vfork", {.flags = SYSCALL_FORKS}},
    {"open", {.role = IO_OPEN}},
    {"openat open_by_handle_at", {.role = IO_OPEN, .form = FORM_OPEN_AT}},
    {"openat2", {.role = IO_OPEN, .form = FORM_OPEN_HOW}},
    {"creat", {.role = IO_OPEN, .form = FORM_CREAT}},
    {"close", {.role = IO_CLOSE}},
    {"dup", {.role = IO_DUPLICATE}},
    {"dup2 dup3", {.role = IO_DUPLICATE, .form = FORM_DUPLICATE_TO}},
    {"fcntl fcntl64", {.role = IO_DUPLICATE, .form = FORM_FCNTL}},
    {"read pread64", {.role = IO_READ}},
    {"readv preadv preadv2", {.role = IO_READ, .form = FORM_VECTOR}},
    {"write pwrite64", {.role = IO_WRITE}},
    {"writev pwritev pwritev2", {.role = IO_WRITE, .form = FORM_VECTOR}},
    {"lseek", {.role = IO_SEEK}},
    {"fsync fdatasync sync_file_range arm_sync_file_range", {.role = IO_FLUSH}},
    {"sendfile sendfile64", {.role = IO_TRANSFER, .form = FORM_SENDFILE}},
    {"copy_file_range splice", {.role = IO_TRANSFER}},
};

const char *syscall_name(uint32_t function)
{
    uint32_t number = function % SYSCALL_NUMBERS;
    const char *name = function < SYSCALL_NUMBERS ? native_names[number] : compat_names[number];
    return name || number - FIRST_RECENT >= G_N_ELEMENTS(recent_names) ? name
                                                                       : recent_names[number - FIRST_RECENT];
}

static bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

struct syscall_plan syscall_plan_of(uint32_t function, bool posix_io)
{
    const char *name = syscall_name(function);
    for (size_t i = 0; name && i < G_N_ELEMENTS(plans); i++)
        if (has_word(plans[i].names, name))
            return posix_io ? plans[i].plan : (struct syscall_plan){.flags = plans[i].plan.flags};
    return (struct syscall_plan){0};
}

/*
 * On x86-64 the kernel's trampolines enter a probe through the system calls uretprobe and uprobe. The program
 * makes neither, and a probed function would seem to return inside one. arm64 leaves both numbers unused.
 */
static bool belongs_to_probes(uint64_t function)
{
    return function == SYSCALL_URETPROBE || function == SYSCALL_UPROBE;
}

static bool select_pattern(const char *pattern, GArray *functions)
{
    guint before = functions->len;
    for (uint32_t function = 0; function < FIRST_PROBED_FUNCTION; function++)
        if (!belongs_to_probes(function) &&
            fnmatch(pattern, syscall_name(function) ? syscall_name(function) : "", 0) == 0)
            g_array_append_val(functions, function);
    return functions->len > before;
}

static bool explain_unknown(const char *word, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (uint32_t function = 0; function < SYSCALL_NUMBERS; function++)
        if (syscall_name(function) && !belongs_to_probes(function))
            g_ptr_array_add(names, (char *)syscall_name(function));
    g_autofree char *nearest = text_nearest(word, (const char *const *)names->pdata, names->len);
    if (nearest)
        return fail(error, "there is no system call '%s'.\nDid you mean %s?", word, nearest);
    return fail(error, "there is no system call '%s'.\nGive a name from 'man 2 syscalls', a number, or all.",
                word);
}

static bool select_word(const char *word, GArray *functions, GError **error)
{
    uint64_t number = 0;
    if (g_ascii_isdigit(word[0]) || word[0] == '-') {
        if (!g_ascii_string_to_unsigned(word, 10, 0, SYSCALL_NUMBERS - 1, &number, NULL))
            return fail(error, "'%s' is no system call's number.\nGive 0 to %u, or a name.", word,
                        SYSCALL_NUMBERS - 1);
        if (belongs_to_probes(number))
            return fail(error,
                        "system call %s is the kernel's own way into a probe, and no program makes it.\n"
                        "Leave it out of the list.",
                        word);
        g_array_append_val(functions, (uint32_t){(uint32_t)number});
        return true;
    }
    /* As C programs spell it. */
    const char *name = word + (g_str_has_prefix(word, "sys_")    ? strlen("sys_")
                               : g_str_has_prefix(word, "__nr_") ? strlen("__nr_")
                                                                 : 0);
    return (name[0] && select_pattern(g_str_equal(name, "all") ? "*" : name, functions)) ||
           explain_unknown(name, error);
}

bool syscall_select(const char *list, GArray *functions, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(list, -1);
    g_auto(GStrv) words = g_strsplit_set(lower, ", \t\r\n", -1);
    guint before = functions->len;
    for (char **word = words; *word; word++)
        if (**word && !select_word(*word, functions, error))
            return false;
    /* After a stop, these go on under another name. */
    for (guint i = functions->len; i-- > before;) {
        const char *name = syscall_name(g_array_index(functions, uint32_t, i));
        if (name && has_word("nanosleep clock_nanosleep poll futex", name))
            return select_pattern("restart_syscall", functions);
    }
    return functions->len > before || fail(error, "no system call is named.\nGive names, numbers, or all.");
}
