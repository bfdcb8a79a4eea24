/* Which x86 processor this machine has, for what differs between models. */
#pragma once

enum processor_vendor {
    VENDOR_OTHER,
    VENDOR_INTEL,
    VENDOR_AMD, /* with Hygon, whose cores are AMD's */
};

struct processor {
    enum processor_vendor vendor;
    unsigned family;
    unsigned model;
};

/* From /proc/cpuinfo. All zeros on other architectures. */
struct processor processor_of_this_machine(void);
