#define SUBJECT(name, body)                                                                                  \
    __asm__(".pushsection .text\n.balign 4\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" body \
            "\nret\n.popsection")

SUBJECT(trap_subject_emulated, "b 1f\n1:");
SUBJECT(trap_subject_stepped, "mov x1, x0");
SUBJECT(trap_subject_returning, "b 1f\n1:");
