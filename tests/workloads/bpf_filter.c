/* bpf_filter: loads a BPF program called `counting`, attaches it to nothing, and has the kernel run it. */
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "workload.h"

int main(void)
{
    const struct bpf_insn count_down[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 2000},
        {.code = BPF_ALU64 | BPF_SUB | BPF_K, .imm = 1},
        {.code = BPF_JMP | BPF_JNE | BPF_K, .off = -2},
        {.code = BPF_JMP | BPF_EXIT},
    };
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .prog_name = "counting"};
    load.insns = (uintptr_t)count_down;
    load.insn_cnt = sizeof count_down / sizeof *count_down;
    load.license = (uintptr_t) "BSD";
    long program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    CHECK(program >= 0);

    static const char packet[64];
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 1000000000;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;) {
        static union bpf_attr run = {.test = {.data_size_in = sizeof packet, .repeat = 1000}};
        run.test.prog_fd = (uint32_t)program;
        run.test.data_in = (uintptr_t)packet;
        CHECK(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) == 0);
    }
    return 0;
}
