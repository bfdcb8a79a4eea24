/*
 * Polled values. A class is a list of members, and a series is a class applied to one thing, such as a disk.
 * Both are numbered within their stream and defined before their first values. Definitions are repeated now
 * and then, and values never refer to earlier ones, so that a damaged block costs little more than itself.
 */
#pragma once

enum {
    SERIES_MEMBERS_MAX = 255 /* OTF2's limit */
};

enum series_scope {
    SERIES_OF_HOST,
    SERIES_OF_PACKAGE,
    SERIES_OF_CPU,
    SERIES_OF_PROCESS, /* by the kernel's pid */
    SERIES_OF_DEVICE,  /* or of anything else that has only a name: a mount, a cgroup */
    SERIES_SCOPES,
};

/* Texts: its name; its unit, a line break and its description. Mode and type are OTF2's. */
enum series_member_field {
    SERIES_MEMBER_CLASS,
    SERIES_MEMBER_INDEX,
    SERIES_MEMBER_MODE,
    SERIES_MEMBER_TYPE,
    SERIES_MEMBER_EXPONENT, /* zigzag */
};

/* Texts: the location that holds it; the device's name. */
enum series_field {
    SERIES_ID,
    SERIES_CLASS,
    SERIES_MEMBER_COUNT,
    SERIES_SCOPE,
    SERIES_SCOPE_NUMBER,
};

/* One field follows for each member, with the value's bits. */
enum series_values_field {
    SERIES_VALUES_ID,
    SERIES_VALUES_FIRST,
};
