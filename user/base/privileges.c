#include "base/privileges.h"

#include <linux/seccomp.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Fixed by the kernel. An identity uid_map would not prove that we are in the host's namespace. */
#define HOST_USER_NAMESPACE_INODE 0xeffffffdU

bool privileges_have(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

bool privileges_in_user_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/user", &status) == 0 && status.st_ino != HOST_USER_NAMESPACE_INODE;
}

bool privileges_allow_tracing(void)
{
    return !privileges_in_user_namespace() &&
           (privileges_have(CAP_SYS_ADMIN) || (privileges_have(CAP_BPF) && privileges_have(CAP_PERFMON)));
}

bool privileges_filtered_by_seccomp(void)
{
    return prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER;
}

bool privileges_come_from_file(void)
{
    return getauxval(AT_SECURE);
}

bool privileges_drop(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0;
}
