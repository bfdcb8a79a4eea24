#include "record/probes/trap_costs.h"

#define SUBJECT(name, body)                                                                       \
    __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" body \
            "\nret\n.popsection")

SUBJECT(trap_subject_emulated, "push %rbp\npop %rbp");
SUBJECT(trap_subject_stepped, "mov %rdi, %rax");
SUBJECT(trap_subject_returning, "push %rbp\npop %rbp");
