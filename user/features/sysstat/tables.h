/* What each group of --sysstat reads. The recording and the views know members by these numbers. */
#pragma once

#include "features/sysstat/config.h"
#include "features/sysstat/reading.h"
#include "record/polling/series_log.h"

struct stat_table {
    enum sysstat_group group;
    enum series_scope scope;
    const struct series_member *members;
    size_t member_count;
    void (*read)(struct stat_reading *reading); /* emits an item for each thing that exists */
    const char *absence;                        /* why there may be none */
    bool hides_unused;                          /* until one of its counters has moved */
    bool starts_at_zero;                        /* so one that appears counts in full */
};

extern const struct stat_table cpu_table, load_table, pressure_table, memory_table, paging_table, swap_table,
    disk_table, net_table, protocol_table, cgroup_table, nfs_table, cifs_table, ib_table, lustre_table;
/* It has no `read`: see features/sysstat/process_source.c. */
extern const struct stat_table process_table;

/* A cgroup's quota in thousandths of a CPU; 0 for none. */
uint64_t cgroup_cpu_limit(struct stat_reading *reading, const char *folder, bool is_v1);
/* The members from CGROUP_PERIODS to CGROUP_CPU_LIMIT. False when the cgroup is gone. */
bool cgroup_take_throttling(struct stat_reading *reading, struct stat_item *item, const char *folder,
                            bool is_v1);

struct record_config;

/* The folder of the cgroup that the group `cgroup` starts from; NULL for none. */
char *sysstat_target_cgroup(const struct record_config *config);

/* Ends with NULL. */
extern const char *const sysstat_group_names[];

/* For the lists of members. */
#define STAT_MEMBERS(list) .members = (list), .member_count = G_N_ELEMENTS(list)
#define STAT_COUNTER(id, in, text) .name = (id), .unit = (in), .description = (text), .kind = SERIES_COUNTER
#define STAT_LEVEL(id, in, text) .name = (id), .unit = (in), .description = (text), .kind = SERIES_LEVEL
#define STAT_32_BITS .modulus = UINT64_C(1) << 32

enum {
    STAT_KIB = 1024,
    STAT_PAGE = 4096,
};

enum cpu_member {
    CPU_USER, /* without the guests' time, as is the next */
    CPU_NICE,
    CPU_SYSTEM,
    CPU_IDLE,
    CPU_IOWAIT,
    CPU_IRQ,
    CPU_SOFTIRQ,
    CPU_STEAL,
    CPU_GUEST,
    CPU_GUEST_NICE,
    CPU_MEMBERS,
};

enum load_member {
    LOAD_1,
    LOAD_5,
    LOAD_15,
    LOAD_RUNNABLE,
    LOAD_TASKS,
    LOAD_BLOCKED,
    LOAD_FORKS,
    LOAD_SWITCHES,
    LOAD_INTERRUPTS,
    LOAD_SOFTIRQS,
};

enum pressure_member {
    PRESSURE_CPU_SOME,
    PRESSURE_IO_SOME,
    PRESSURE_IO_FULL,
    PRESSURE_MEMORY_SOME,
    PRESSURE_MEMORY_FULL,
};

enum memory_member {
    MEMORY_TOTAL,
    MEMORY_FREE,
    MEMORY_AVAILABLE,
    MEMORY_USED,
    MEMORY_BUFFERS,
    MEMORY_CACHED,
    MEMORY_COMMITTED,
    MEMORY_WITH_SWAP,
    MEMORY_ACTIVE,
    MEMORY_INACTIVE,
    MEMORY_DIRTY,
    MEMORY_ANONYMOUS,
    MEMORY_SLAB,
    MEMORY_PAGE_TABLES,
};

enum paging_member {
    PAGING_IN,
    PAGING_OUT,
    PAGING_FAULTS,
    PAGING_MAJOR_FAULTS,
    PAGING_FREED,
    PAGING_SCANNED_KSWAPD,
    PAGING_SCANNED_DIRECT,
    PAGING_STOLEN,
    PAGING_OOM_KILLS,
};

enum swap_member {
    SWAP_TOTAL,
    SWAP_FREE,
    SWAP_USED,
    SWAP_CACHED,
    SWAP_IN,
    SWAP_OUT,
};

enum disk_member {
    DISK_READS,
    DISK_READS_MERGED,
    DISK_READ_BYTES,
    DISK_READ_TIME,
    DISK_WRITES,
    DISK_WRITES_MERGED,
    DISK_WRITE_BYTES,
    DISK_WRITE_TIME,
    DISK_IN_FLIGHT,
    DISK_BUSY_TIME,
    DISK_QUEUE_TIME,
    DISK_DISCARDS,
    DISK_DISCARDS_MERGED,
    DISK_DISCARD_BYTES,
    DISK_DISCARD_TIME,
    DISK_FLUSHES,
    DISK_FLUSH_TIME,
};

enum net_member {
    NET_RX_BYTES,
    NET_RX_PACKETS,
    NET_RX_ERRORS,
    NET_RX_DROPS,
    NET_RX_OVERRUNS,
    NET_RX_FRAME_ERRORS,
    NET_RX_MULTICASTS,
    NET_TX_BYTES,
    NET_TX_PACKETS,
    NET_TX_ERRORS,
    NET_TX_DROPS,
    NET_TX_OVERRUNS,
    NET_COLLISIONS,
    NET_CARRIER_ERRORS,
    NET_SPEED,
};

enum protocol_member {
    TCP_ACTIVE_OPENS,
    TCP_PASSIVE_OPENS,
    TCP_FAILED_OPENS,
    TCP_RESETS,
    TCP_SEGMENTS_IN,
    TCP_SEGMENTS_OUT,
    TCP_RETRANSMITS,
    UDP_IN,
    UDP_OUT,
    UDP_NO_PORT,
    UDP_ERRORS,
    SOCKETS_ALL,
    SOCKETS_TCP,
    SOCKETS_UDP,
    SOCKETS_TIME_WAIT,
};

enum cgroup_member {
    CGROUP_USER_TIME,
    CGROUP_SYSTEM_TIME,
    CGROUP_PERIODS,
    CGROUP_THROTTLED_PERIODS,
    CGROUP_THROTTLED_TIME,
    CGROUP_CPU_LIMIT,
    CGROUP_CPU_PRESSURE,
    CGROUP_MEMORY,
    CGROUP_MEMORY_HIGH,
    CGROUP_MEMORY_LIMIT,
    CGROUP_SWAP,
    CGROUP_ANONYMOUS,
    CGROUP_FILE,
    CGROUP_MAJOR_FAULTS,
    CGROUP_HIGH_EVENTS,
    CGROUP_LIMIT_EVENTS,
    CGROUP_OOM_KILLS,
    CGROUP_MEMORY_PRESSURE,
};

enum nfs_member {
    NFS_READ_BYTES,
    NFS_WRITE_BYTES,
    NFS_SERVER_READ_BYTES,
    NFS_SERVER_WRITE_BYTES,
    NFS_OPERATIONS,
    NFS_TRANSPORT_SENDS,
    NFS_TRANSPORT_BACKLOG,
    NFS_GETATTRS,
    NFS_LOOKUPS,
    NFS_ACCESSES,
    NFS_READS,
    NFS_READ_RETRANSMITS,
    NFS_READ_WIRE_BYTES,
    NFS_READ_QUEUE_TIME,
    NFS_READ_RTT,
    NFS_READ_TIME,
    NFS_READ_ERRORS,
    NFS_WRITES,
    NFS_WRITE_RETRANSMITS,
    NFS_WRITE_WIRE_BYTES,
    NFS_WRITE_QUEUE_TIME,
    NFS_WRITE_RTT,
    NFS_WRITE_TIME,
    NFS_WRITE_ERRORS,
};

enum cifs_member {
    CIFS_READ_BYTES,
    CIFS_WRITE_BYTES,
    CIFS_READS,
    CIFS_WRITES,
    CIFS_OPENS,
    CIFS_CLOSES,
    CIFS_DELETES,
    CIFS_REQUESTS,
};

enum ib_member {
    IB_RX_BYTES,
    IB_TX_BYTES,
    IB_RX_PACKETS,
    IB_TX_PACKETS,
    IB_TX_WAIT,
    IB_RX_ERRORS,
    IB_TX_DISCARDS,
    IB_SYMBOL_ERRORS,
    IB_LINK_RECOVERIES,
    IB_LINK_DOWNS,
    IB_OUT_OF_SEQUENCE,
    IB_SPEED,
};

enum lustre_member {
    LUSTRE_READS,
    LUSTRE_READ_BYTES,
    LUSTRE_READ_TIME,
    LUSTRE_WRITES,
    LUSTRE_WRITE_BYTES,
    LUSTRE_WRITE_TIME,
    LUSTRE_OPENS,
    LUSTRE_CLOSES,
    LUSTRE_GETATTRS,
    LUSTRE_SETATTRS,
    LUSTRE_SEEKS,
    LUSTRE_FSYNCS,
    LUSTRE_CREATES,
    LUSTRE_UNLINKS,
    LUSTRE_READ_AHEAD_HITS,
    LUSTRE_READ_AHEAD_MISSES,
    LUSTRE_MEMBERS,
};
