#include "sandbox/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "base/privileges.h"
#include "sandbox_names.h"

#ifdef __aarch64__
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), 0, count)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(call) UNLESS_EQUAL_SKIP(SYS_##call, 1), RETURN(SECCOMP_RET_ALLOW)
/* Compares the lower half, which is all of an int. */
#define ALLOW_WITH(call, argument, value)                                                \
    UNLESS_EQUAL_SKIP(SYS_##call, 4), LOAD(args[argument]), UNLESS_EQUAL_SKIP(value, 1), \
        RETURN(SECCOMP_RET_ALLOW), LOAD(nr)

/* Other calls fail and do not kill, since libraries look for locales and settings that they can do without.
 */
static bool filter_system_calls(void)
{
    pid_t self = getpid();
    struct sock_filter filter[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),
        ALLOW(pread64),
        ALLOW(read),
        ALLOW(recvmsg),
        ALLOW(write),
        ALLOW(lseek),
        ALLOW(close),
        ALLOW(dup),
        ALLOW(fstat),
        ALLOW_WITH(newfstatat, 3, AT_EMPTY_PATH), /* glibc's fstat() */
        ALLOW_WITH(fcntl, 1, F_GETFD),            /* libelf checks a descriptor so */
        ALLOW_WITH(fcntl, 1, F_DUPFD_CLOEXEC),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(mprotect),
        ALLOW(munmap),
        ALLOW_WITH(madvise, 2, MADV_DONTNEED),
        ALLOW_WITH(prlimit64, 0, 0),
        ALLOW(sysinfo), /* qsort() asks for the size of memory */
        ALLOW(getrandom),
        ALLOW(clock_gettime),
        ALLOW(setitimer),
        ALLOW(getpid),
        ALLOW(gettid),
        ALLOW_WITH(tgkill, 0, self), /* abort() */
        ALLOW_WITH(futex, 1, FUTEX_WAKE_PRIVATE),
        ALLOW(rt_sigprocmask),
        ALLOW(rt_sigreturn),
        ALLOW(restart_syscall),
        ALLOW(exit_group),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {G_N_ELEMENTS(filter), filter};
    /* Without the flag, kernels before 5.16 turn on a mitigation that makes parsing slower. */
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) == 0;
}

static bool close_others(const int *kept, size_t count)
{
    for (unsigned first = STDERR_FILENO + 1;;) {
        unsigned next = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if ((unsigned)kept[i] >= first)
                next = MIN(next, (unsigned)kept[i]);
        if (next > first && close_range(first, next - 1, 0) != 0)
            return false;
        if (next == UINT_MAX)
            return true;
        first = next + 1;
    }
}

/* When memory runs out, the kernel must end us and not the recorder or its target. */
static void volunteer_for_oom_killer(void)
{
    static const char highest[] = "1000";
    AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (write(score, highest, sizeof highest - 1) < 0)
        errno = 0;
}

/* A user namespace may have no number for nobody, and may forbid setgroups. */
static bool become_nobody(void)
{
    if (!privileges_have(CAP_SETUID) || !privileges_have(CAP_SETGID))
        return true;
    bool changed = setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
                   setresuid(NOBODY, NOBODY, NOBODY) == 0;
    return changed || privileges_in_user_namespace();
}

bool confine_privileges(void)
{
    volunteer_for_oom_killer();
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    /* Not being dumpable keeps the other processes of that user out of our memory and descriptors. */
    return become_nobody() && privileges_drop() && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

bool confine_system_calls(const int *kept, size_t count)
{
    prctl(PR_SET_NAME, SANDBOX_COMM);
    return close_others(kept, count) && filter_system_calls();
}
