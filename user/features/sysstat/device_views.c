/* The views of disks, networks and remote file systems, in the terms of iostat, sar, nfsiostat and collectl.
 */
#include "features/sysstat/stat_report.h"

#define M STAT_BIT

static const struct stat_column disk_columns[] = {
    STAT_RATE("r_per_s", "r/s", M(DISK_READS)),
    STAT_KB_RATE("rkb_per_s", "rkB/s", M(DISK_READ_BYTES)),
    STAT_RATE("rrqm_per_s", "rrqm/s", M(DISK_READS_MERGED)),
    STAT_PCT("rrqm_pct", NULL, M(DISK_READS_MERGED), M(DISK_READS) | M(DISK_READS_MERGED)),
    STAT_MS_EACH("r_await_ms", "r_await", M(DISK_READ_TIME), M(DISK_READS)),
    STAT_KB_EACH("rareq_sz_kb", "rareq-sz", M(DISK_READ_BYTES), M(DISK_READS)),
    STAT_RATE("w_per_s", "w/s", M(DISK_WRITES)),
    STAT_KB_RATE("wkb_per_s", "wkB/s", M(DISK_WRITE_BYTES)),
    STAT_RATE("wrqm_per_s", "wrqm/s", M(DISK_WRITES_MERGED)),
    STAT_PCT("wrqm_pct", NULL, M(DISK_WRITES_MERGED), M(DISK_WRITES) | M(DISK_WRITES_MERGED)),
    STAT_MS_EACH("w_await_ms", "w_await", M(DISK_WRITE_TIME), M(DISK_WRITES)),
    STAT_KB_EACH("wareq_sz_kb", "wareq-sz", M(DISK_WRITE_BYTES), M(DISK_WRITES)),
    STAT_RATE("d_per_s", "d/s", M(DISK_DISCARDS)),
    STAT_KB_RATE("dkb_per_s", NULL, M(DISK_DISCARD_BYTES)),
    STAT_RATE("drqm_per_s", NULL, M(DISK_DISCARDS_MERGED)),
    STAT_PCT("drqm_pct", NULL, M(DISK_DISCARDS_MERGED), M(DISK_DISCARDS) | M(DISK_DISCARDS_MERGED)),
    STAT_MS_EACH("d_await_ms", NULL, M(DISK_DISCARD_TIME), M(DISK_DISCARDS)),
    STAT_KB_EACH("dareq_sz_kb", NULL, M(DISK_DISCARD_BYTES), M(DISK_DISCARDS)),
    STAT_RATE("f_per_s", "f/s", M(DISK_FLUSHES)),
    STAT_MS_EACH("f_await_ms", "f_await", M(DISK_FLUSH_TIME), M(DISK_FLUSHES)),
    STAT_RATE("aqu_sz", "aqu-sz", M(DISK_QUEUE_TIME)),
    STAT_TIME_PCT("util_pct", "%util", M(DISK_BUSY_TIME)),
    STAT_COUNT("reads", NULL, M(DISK_READS)),
    STAT_COUNT("writes", NULL, M(DISK_WRITES)),
    STAT_COUNT("read_bytes", "read_bytes", M(DISK_READ_BYTES)),
    STAT_COUNT("write_bytes", "write_bytes", M(DISK_WRITE_BYTES)),
    {0},
};

static const struct stat_column net_columns[] = {
    STAT_RATE("rxpck_per_s", "rxpck/s", M(NET_RX_PACKETS)),
    STAT_RATE("txpck_per_s", "txpck/s", M(NET_TX_PACKETS)),
    STAT_KB_RATE("rxkb_per_s", "rxkB/s", M(NET_RX_BYTES)),
    STAT_KB_RATE("txkb_per_s", "txkB/s", M(NET_TX_BYTES)),
    STAT_RATE("rxmcst_per_s", "rxmcst/s", M(NET_RX_MULTICASTS)),
    {"ifutil_pct", "%ifutil", FIGURE_LINK_USE, M(NET_RX_BYTES) | M(NET_TX_BYTES), M(NET_SPEED), 100},
    STAT_RATE("rxerr_per_s", "rxerr/s", M(NET_RX_ERRORS)),
    STAT_RATE("txerr_per_s", "txerr/s", M(NET_TX_ERRORS)),
    STAT_RATE("coll_per_s", NULL, M(NET_COLLISIONS)),
    STAT_RATE("rxdrop_per_s", "rxdrop/s", M(NET_RX_DROPS)),
    STAT_RATE("txdrop_per_s", "txdrop/s", M(NET_TX_DROPS)),
    STAT_RATE("txcarr_per_s", NULL, M(NET_CARRIER_ERRORS)),
    STAT_RATE("rxfram_per_s", NULL, M(NET_RX_FRAME_ERRORS)),
    STAT_RATE("rxfifo_per_s", NULL, M(NET_RX_OVERRUNS)),
    STAT_RATE("txfifo_per_s", NULL, M(NET_TX_OVERRUNS)),
    STAT_COUNT("rx_packets", NULL, M(NET_RX_PACKETS)),
    STAT_COUNT("tx_packets", NULL, M(NET_TX_PACKETS)),
    STAT_COUNT("rx_bytes", "rx_bytes", M(NET_RX_BYTES)),
    STAT_COUNT("tx_bytes", "tx_bytes", M(NET_TX_BYTES)),
    {0},
};

static const struct stat_column protocol_columns[] = {
    STAT_RATE("active_per_s", "active/s", M(TCP_ACTIVE_OPENS)),
    STAT_RATE("passive_per_s", "passive/s", M(TCP_PASSIVE_OPENS)),
    STAT_RATE("iseg_per_s", "iseg/s", M(TCP_SEGMENTS_IN)),
    STAT_RATE("oseg_per_s", "oseg/s", M(TCP_SEGMENTS_OUT)),
    STAT_RATE("atmptf_per_s", "atmptf/s", M(TCP_FAILED_OPENS)),
    STAT_RATE("estres_per_s", "estres/s", M(TCP_RESETS)),
    STAT_RATE("retrans_per_s", "retrans/s", M(TCP_RETRANSMITS)),
    STAT_RATE("idgm_per_s", "idgm/s", M(UDP_IN)),
    STAT_RATE("odgm_per_s", "odgm/s", M(UDP_OUT)),
    STAT_RATE("noport_per_s", "noport/s", M(UDP_NO_PORT)),
    STAT_RATE("idgmerr_per_s", "idgmerr/s", M(UDP_ERRORS)),
    STAT_MEAN("totsck", "totsck", M(SOCKETS_ALL)),
    STAT_MEAN("tcpsck", "tcpsck", M(SOCKETS_TCP)),
    STAT_MEAN("udpsck", "udpsck", M(SOCKETS_UDP)),
    STAT_MEAN("tcp_tw", "tcp-tw", M(SOCKETS_TIME_WAIT)),
    {0},
};

static const struct stat_column nfs_columns[] = {
    STAT_RATE("ops_per_s", "ops/s", M(NFS_OPERATIONS)),
    {"rpc_bklog", "bklog", FIGURE_RATIO, M(NFS_TRANSPORT_BACKLOG), M(NFS_TRANSPORT_SENDS), 1},
    STAT_RATE("read_ops_per_s", "r-ops/s", M(NFS_READS)),
    STAT_KB_RATE("read_kb_per_s", "r-kB/s", M(NFS_READ_WIRE_BYTES)),
    STAT_KB_EACH("read_kb_per_op", "r-kB/op", M(NFS_READ_WIRE_BYTES), M(NFS_READS)),
    STAT_COUNT("read_retrans", "r-retrans", M(NFS_READ_RETRANSMITS)),
    STAT_MS_EACH("read_rtt_ms", "r-RTT", M(NFS_READ_RTT), M(NFS_READS)),
    STAT_MS_EACH("read_exe_ms", "r-exe", M(NFS_READ_TIME), M(NFS_READS)),
    STAT_MS_EACH("read_queue_ms", NULL, M(NFS_READ_QUEUE_TIME), M(NFS_READS)),
    STAT_COUNT("read_errors", NULL, M(NFS_READ_ERRORS)),
    STAT_RATE("write_ops_per_s", "w-ops/s", M(NFS_WRITES)),
    STAT_KB_RATE("write_kb_per_s", "w-kB/s", M(NFS_WRITE_WIRE_BYTES)),
    STAT_KB_EACH("write_kb_per_op", "w-kB/op", M(NFS_WRITE_WIRE_BYTES), M(NFS_WRITES)),
    STAT_COUNT("write_retrans", "w-retrans", M(NFS_WRITE_RETRANSMITS)),
    STAT_MS_EACH("write_rtt_ms", "w-RTT", M(NFS_WRITE_RTT), M(NFS_WRITES)),
    STAT_MS_EACH("write_exe_ms", "w-exe", M(NFS_WRITE_TIME), M(NFS_WRITES)),
    STAT_MS_EACH("write_queue_ms", NULL, M(NFS_WRITE_QUEUE_TIME), M(NFS_WRITES)),
    STAT_COUNT("write_errors", NULL, M(NFS_WRITE_ERRORS)),
    STAT_RATE("getattr_per_s", "getattr/s", M(NFS_GETATTRS)),
    STAT_RATE("lookup_per_s", NULL, M(NFS_LOOKUPS)),
    STAT_RATE("access_per_s", NULL, M(NFS_ACCESSES)),
    STAT_COUNT("reads", NULL, M(NFS_READS)),
    STAT_COUNT("writes", NULL, M(NFS_WRITES)),
    STAT_COUNT("read_bytes", "read_bytes", M(NFS_READ_BYTES)),
    STAT_COUNT("write_bytes", "write_bytes", M(NFS_WRITE_BYTES)),
    STAT_COUNT("server_read_bytes", NULL, M(NFS_SERVER_READ_BYTES)),
    STAT_COUNT("server_write_bytes", NULL, M(NFS_SERVER_WRITE_BYTES)),
    {0},
};

static const struct stat_column cifs_columns[] = {
    STAT_KB_RATE("rkb_per_s", "rkB/s", M(CIFS_READ_BYTES)),
    STAT_KB_RATE("wkb_per_s", "wkB/s", M(CIFS_WRITE_BYTES)),
    STAT_RATE("rops_per_s", "rops/s", M(CIFS_READS)),
    STAT_RATE("wops_per_s", "wops/s", M(CIFS_WRITES)),
    STAT_RATE("fo_per_s", "fo/s", M(CIFS_OPENS)),
    STAT_RATE("fc_per_s", "fc/s", M(CIFS_CLOSES)),
    STAT_RATE("fd_per_s", "fd/s", M(CIFS_DELETES)),
    STAT_RATE("smbs_per_s", "SMBs/s", M(CIFS_REQUESTS)),
    STAT_COUNT("reads", NULL, M(CIFS_READS)),
    STAT_COUNT("writes", NULL, M(CIFS_WRITES)),
    STAT_COUNT("read_bytes", "read_bytes", M(CIFS_READ_BYTES)),
    STAT_COUNT("write_bytes", "write_bytes", M(CIFS_WRITE_BYTES)),
    {0},
};

static const struct stat_column ib_columns[] = {
    STAT_KB_RATE("rxkb_per_s", "rxkB/s", M(IB_RX_BYTES)),
    STAT_RATE("rxpck_per_s", "rxpck/s", M(IB_RX_PACKETS)),
    STAT_KB_RATE("txkb_per_s", "txkB/s", M(IB_TX_BYTES)),
    STAT_RATE("txpck_per_s", "txpck/s", M(IB_TX_PACKETS)),
    {"ifutil_pct", "%ifutil", FIGURE_LINK_USE, M(IB_RX_BYTES) | M(IB_TX_BYTES), M(IB_SPEED), 100},
    STAT_RATE("txwait_per_s", "txwait/s", M(IB_TX_WAIT)),
    STAT_COUNT("errors", "errors",
               M(IB_RX_ERRORS) | M(IB_TX_DISCARDS) | M(IB_SYMBOL_ERRORS) | M(IB_LINK_RECOVERIES) |
                   M(IB_LINK_DOWNS)),
    STAT_COUNT("rx_errors", NULL, M(IB_RX_ERRORS)),
    STAT_COUNT("tx_discards", NULL, M(IB_TX_DISCARDS)),
    STAT_COUNT("symbol_errors", NULL, M(IB_SYMBOL_ERRORS)),
    STAT_COUNT("link_recoveries", NULL, M(IB_LINK_RECOVERIES)),
    STAT_COUNT("link_downs", NULL, M(IB_LINK_DOWNS)),
    STAT_COUNT("out_of_sequence", "out_of_seq", M(IB_OUT_OF_SEQUENCE)),
    STAT_COUNT("rx_packets", "rx_packets", M(IB_RX_PACKETS)),
    STAT_COUNT("tx_packets", "tx_packets", M(IB_TX_PACKETS)),
    STAT_COUNT("rx_bytes", "rx_bytes", M(IB_RX_BYTES)),
    STAT_COUNT("tx_bytes", "tx_bytes", M(IB_TX_BYTES)),
    {0},
};

static const struct stat_column lustre_columns[] = {
    STAT_RATE("r_per_s", "r/s", M(LUSTRE_READS)),
    STAT_KB_RATE("rkb_per_s", "rkB/s", M(LUSTRE_READ_BYTES)),
    STAT_KB_EACH("rareq_sz_kb", "rareq-sz", M(LUSTRE_READ_BYTES), M(LUSTRE_READS)),
    STAT_MS_EACH("r_await_ms", "r_await", M(LUSTRE_READ_TIME), M(LUSTRE_READS)),
    STAT_RATE("w_per_s", "w/s", M(LUSTRE_WRITES)),
    STAT_KB_RATE("wkb_per_s", "wkB/s", M(LUSTRE_WRITE_BYTES)),
    STAT_KB_EACH("wareq_sz_kb", "wareq-sz", M(LUSTRE_WRITE_BYTES), M(LUSTRE_WRITES)),
    STAT_MS_EACH("w_await_ms", "w_await", M(LUSTRE_WRITE_TIME), M(LUSTRE_WRITES)),
    STAT_RATE("open_per_s", "open/s", M(LUSTRE_OPENS)),
    STAT_RATE("close_per_s", NULL, M(LUSTRE_CLOSES)),
    STAT_RATE("getattr_per_s", "getattr/s", M(LUSTRE_GETATTRS)),
    STAT_RATE("setattr_per_s", NULL, M(LUSTRE_SETATTRS)),
    STAT_RATE("seek_per_s", NULL, M(LUSTRE_SEEKS)),
    STAT_RATE("fsync_per_s", "fsync/s", M(LUSTRE_FSYNCS)),
    STAT_RATE("create_per_s", "create/s", M(LUSTRE_CREATES)),
    STAT_RATE("unlink_per_s", NULL, M(LUSTRE_UNLINKS)),
    {"read_ahead_hit_pct", "%ra-hit", FIGURE_SHARE, M(LUSTRE_READ_AHEAD_HITS),
     M(LUSTRE_READ_AHEAD_HITS) | M(LUSTRE_READ_AHEAD_MISSES), 100},
    STAT_COUNT("reads", NULL, M(LUSTRE_READS)),
    STAT_COUNT("writes", NULL, M(LUSTRE_WRITES)),
    STAT_COUNT("read_bytes", "read_bytes", M(LUSTRE_READ_BYTES)),
    STAT_COUNT("write_bytes", "write_bytes", M(LUSTRE_WRITE_BYTES)),
    {0},
};

static struct table *compute_disk(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct stat_report report = {"Disks", &disk_table, "device", disk_columns,
                                              M(DISK_READ_BYTES) | M(DISK_WRITE_BYTES)};
    return stat_report_compute(&report, reader, options, error);
}

static const char *const net_groupings[] = {"interface", "protocol", NULL};

static struct table *compute_net(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct stat_report reports[] = {
        {"Network interfaces", &net_table, "iface", net_columns, M(NET_RX_BYTES) | M(NET_TX_BYTES)},
        {"TCP, UDP and sockets", &protocol_table, NULL, protocol_columns, 0}};
    return stat_report_compute(reports, reader, options, error);
}

static struct table *compute_nfs(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct stat_report report = {"NFS mounts", &nfs_table, "mount", nfs_columns,
                                              M(NFS_OPERATIONS)};
    return stat_report_compute(&report, reader, options, error);
}

static struct table *compute_cifs(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct stat_report report = {"CIFS shares", &cifs_table, "share", cifs_columns,
                                              M(CIFS_REQUESTS)};
    return stat_report_compute(&report, reader, options, error);
}

static struct table *compute_ib(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct stat_report report = {"InfiniBand and RoCE ports", &ib_table, "port", ib_columns,
                                              M(IB_RX_PACKETS) | M(IB_TX_PACKETS)};
    return stat_report_compute(&report, reader, options, error);
}

static struct table *compute_lustre(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct stat_report report = {"Lustre mounts", &lustre_table, "filesystem", lustre_columns,
                                              M(LUSTRE_READ_BYTES) | M(LUSTRE_WRITE_BYTES)};
    return stat_report_compute(&report, reader, options, error);
}

const struct view disk_view = {
    .name = "disk", .compute = compute_disk, .traits = VIEW_OF_MACHINES, .has_intervals = true};
const struct view net_view = {.name = "net",
                              .compute = compute_net,
                              .traits = VIEW_OF_MACHINES,
                              .groupings = net_groupings,
                              .has_intervals = true};
const struct view nfs_view = {
    .name = "nfs", .compute = compute_nfs, .traits = VIEW_OF_MACHINES, .has_intervals = true};
const struct view cifs_view = {
    .name = "cifs", .compute = compute_cifs, .traits = VIEW_OF_MACHINES, .has_intervals = true};
const struct view ib_view = {
    .name = "ib", .compute = compute_ib, .traits = VIEW_OF_MACHINES, .has_intervals = true};
const struct view lustre_view = {
    .name = "lustre", .compute = compute_lustre, .traits = VIEW_OF_MACHINES, .has_intervals = true};
