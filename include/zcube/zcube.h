/* libzcube: a multipath RDMA transport for KV cache. This header is the library's only ABI.
 *
 * Rules for every function:
 * - It is thread-safe. A call that frees a handle must be the last one on it.
 * - On an error, zcube_last_error() names the cause, and the call has changed nothing. The two exceptions keep data
 *   safe: a refused transfer fails its tag's ZCUBE_LAST, and a failed zcube_deregister may have shut peers out already.
 * - Arguments are copied before it returns. Only registered memory must stay valid.
 * - A struct that starts with `struct_size` may grow. Set that field to the struct's sizeof, for results too.
 * - In a forked child, the parent's engines and transfers give ZCUBE_ERR_CLOSED, and closing them does nothing.
 * - A wait's `timeout_ms` of 0 only tests. ZCUBE_FOREVER waits until the awaited thing ends.
 */
#ifndef ZCUBE_ZCUBE_H
#define ZCUBE_ZCUBE_H

/* NOLINTBEGIN(modernize-*): this header is C99. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ZCUBE_VERSION_MAJOR 0
#define ZCUBE_VERSION_MINOR 2
#define ZCUBE_VERSION_PATCH 0

#define ZCUBE_FOREVER (-1)
/* The most bytes in a message or a notification. */
#define ZCUBE_MAX_MESSAGE 65536
/* The most paths that zcube_peer_paths can report: 16 ports at each end. */
#define ZCUBE_MAX_PATHS 256

typedef enum zcube_status {
  ZCUBE_OK = 0,
  ZCUBE_ERR_PENDING = -1,          /* a wait ran out: the transfer goes on, or there is no event */
  ZCUBE_ERR_INVALID_ARGUMENT = -2, /* a null pointer, a wrapping range, an unknown handle or flag */
  ZCUBE_ERR_CONFIG = -3,           /* an unknown key, a bad value or file, settings that conflict */
  ZCUBE_ERR_NO_DEVICE = -4,        /* a port is unknown or unusable */
  ZCUBE_ERR_ADDRESS_IN_USE = -5,
  ZCUBE_ERR_NO_MEMORY = -6,      /* also too low a memlock limit */
  ZCUBE_ERR_SYSTEM = -7,         /* the kernel or a driver refused */
  ZCUBE_ERR_LIMIT = -8,          /* a stated limit, here or at the peer, would be passed */
  ZCUBE_ERR_NOT_REGISTERED = -9, /* a local range is in no region */
  ZCUBE_ERR_REMOTE_ACCESS = -10, /* a remote range is in no region with the right, or its region was deregistered */
  ZCUBE_ERR_BUSY = -11,          /* a local transfer uses the region */
  ZCUBE_ERR_TIMEOUT = -12,
  ZCUBE_ERR_CANCELLED = -13,
  ZCUBE_ERR_FENCED = -14,         /* the target fenced this transfer, or does not hold its tag */
  ZCUBE_ERR_UNREACHABLE = -15,    /* nothing answers at the address */
  ZCUBE_ERR_INCOMPATIBLE = -16,   /* the ends differ in secret, protocol, wire or fabric */
  ZCUBE_ERR_PEER_LOST = -17,      /* the peer closed, disconnected or died */
  ZCUBE_ERR_PEER_RESTARTED = -18, /* another incarnation has the peer's address: connect again */
  ZCUBE_ERR_UNCONFIRMED = -19,    /* the data is placed; the notification or message arrives once or never */
  ZCUBE_ERR_CLOSED = -20,         /* this end closed its engine or disconnected the peer */
  ZCUBE_ERR_MAY_LAND = -21        /* it failed, for `cause`, and bytes may land until the target has fenced them */
} zcube_status;

typedef struct zcube_config zcube_config;
typedef struct zcube_engine zcube_engine;
/* The layers of a KV cache in this process. It may outlive its engine. */
typedef struct zcube_cache zcube_cache;
/* A transfer, a message, a request or a fence in progress. It may outlive its engine. */
typedef struct zcube_transfer zcube_transfer;
/* Opaque ids. An engine never gives out 0, nor the same id twice, so a stale one is an error and never a crash. */
typedef uint64_t zcube_region;
typedef uint64_t zcube_peer;
typedef uint64_t zcube_tag;

/* ---- Insight that needs no engine ---- */

/* "MAJOR.MINOR.PATCH" of the loaded library. */
const char* zcube_version(void);
/* The enumerator's name, such as "ZCUBE_ERR_BUSY". */
const char* zcube_status_name(zcube_status status);
/* The message of this thread's last error, valid until its next call that fails. Never null. */
const char* zcube_last_error(void);

typedef enum zcube_log_level {
  ZCUBE_LOG_ERROR = 0,
  ZCUBE_LOG_WARNING = 1,
  ZCUBE_LOG_INFO = 2,
  ZCUBE_LOG_DEBUG = 3,
  ZCUBE_LOG_TRACE = 4 /* one line per chunk: "chunk transfer=3 offset=0 bytes=65536 lane=MS/1" */
} zcube_log_level;

/* Called on any thread, one call at a time. It must return quickly and must not call the library. */
typedef void (*zcube_logger)(void* user, zcube_log_level level, const char* message);

/* Sends every engine's lines up to `level` to `logger`. Once this returns, the earlier logger is not called again.
 * A null `logger` restores the default: standard error, up to each engine's `log_level` setting. */
void zcube_set_logger(zcube_logger logger, void* user, zcube_log_level level);

/* ---- Set-up ---- */

zcube_status zcube_config_create(zcube_config** config);
/* Sets one key. It beats the ZCUBE_* variables, which beat the files. */
zcube_status zcube_config_set(zcube_config* config, const char* key, const char* value);
/* Reads a TOML file of settings, in place of the one that ZCUBE_CONFIG names, which then gives only its secret or
 * `authentication`. A later file beats an earlier one. */
zcube_status zcube_config_load(zcube_config* config, const char* path);
void zcube_config_destroy(zcube_config* config);

/* Opens the ports, listens, and starts the engine's thread. `config` may be null. */
zcube_status zcube_open(const zcube_config* config, zcube_engine** engine);
/* Ends pending transfers with ZCUBE_ERR_CLOSED and deregisters everything, in bounded time. Afterwards nothing
 * touches the engine's regions. Blocked calls return, and later ones give ZCUBE_ERR_CLOSED (zcube_poll first gives
 * what is queued). Use it to stop threads that still call the engine. It may be called again. Null is allowed. */
void zcube_shutdown(zcube_engine* engine);
/* Shuts the engine down and frees it. Null is allowed. */
void zcube_close(zcube_engine* engine);
/* "host:port/incarnation", and then "+address" for each other port, for peers to pass to zcube_connect. The engine owns
 * the text. Null if `engine` is. */
const char* zcube_address(const zcube_engine* engine);

/* ---- Memory ---- */

/* Rights that peers get. With neither, a region serves this engine's own transfers only. */
#define ZCUBE_REMOTE_READ 0x1U
#define ZCUBE_REMOTE_WRITE 0x2U
/* The engine never writes through the region, so a read into it fails with ZCUBE_ERR_NOT_REGISTERED, as it does for
 * memory that is mapped read-only. Cannot be combined with ZCUBE_REMOTE_WRITE. */
#define ZCUBE_READ_ONLY 0x4U

/* Registers mapped host memory, or a CUDA device's. Regions may overlap or repeat, and a segment may span adjacent
 * ones. */
zcube_status zcube_register(zcube_engine* engine, void* address, size_t length, uint32_t rights, zcube_region* region);
/* Registers `length` bytes of a dma-buf from `offset`. Transfers name them by `address`, which must lie as far into
 * its page as `offset` does. The caller keeps `fd`, and may close it once this returns. The tcp wire copies through
 * `address`, so there it must be that memory's CUDA pointer or host mapping. */
zcube_status zcube_register_dmabuf(zcube_engine* engine, int fd, uint64_t offset, void* address, size_t length,
                                   uint32_t rights, zcube_region* region);
/* Fences the region and forgets it: afterwards no peer reads or writes through it, and no transfer submitted before
 * this call reaches a later region at that address. Blocks for `fence_timeout_ms` at most. Returns ZCUBE_ERR_BUSY while
 * a transfer of this engine uses it. After any error the handle stays valid, so call again. */
zcube_status zcube_deregister(zcube_engine* engine, zcube_region region);

/* Block b has `block_bytes` bytes at base + b * stride. A `stride` of 0 means `block_bytes`. An array element, so it
 * never grows. */
typedef struct zcube_cache_layer {
  uint64_t base;
  uint64_t block_count;
  uint64_t block_bytes;
  uint64_t stride;
} zcube_cache_layer;

/* Names the blocks of a cache, for zcube_write_blocks at either end. Register their memory too. */
zcube_status zcube_cache_create(zcube_engine* engine, const zcube_cache_layer* layers, size_t count,
                                zcube_cache** cache);
/* The layers and the engine's address as one word of ASCII, for peers to pass to zcube_connect. It holds no secret.
 * The cache owns the text. Null if `cache` is. */
const char* zcube_cache_description(const zcube_cache* cache);
/* Pending transfers go on, and the memory stays registered. Null is allowed. */
void zcube_cache_destroy(zcube_cache* cache);

/* ---- Peers ---- */

/* Starts to reach "host:port", a zcube_address or a zcube_cache_description, without blocking: transfers queue behind
 * it and report its errors. The handle stays with the first incarnation that it meets, and redials it when needed. */
zcube_status zcube_connect(zcube_engine* engine, const char* address, zcube_peer* peer);
/* Gives up the handle and ends its pending transfers with ZCUBE_ERR_CLOSED. With the last handle to a peer, the
 * session ends in both directions. Does not wait for the network. */
zcube_status zcube_disconnect(zcube_engine* engine, zcube_peer peer);

typedef enum zcube_path_state {
  ZCUBE_PATH_UNTESTED = 0,
  ZCUBE_PATH_UP = 1,
  ZCUBE_PATH_PROBING = 2, /* under suspicion: carries nothing until a probe answers */
  ZCUBE_PATH_DOWN = 3
} zcube_path_state;

typedef struct zcube_path {
  size_t struct_size;
  char name[8]; /* local then remote port: "MS" on a ZCube, else numbers such as "0-1"; or "routed" */
  char local_address[48];
  char remote_address[48];
  zcube_path_state state;
  uint32_t switches; /* crossed; 0 when no fabric is configured */
  uint32_t bulk;     /* 1 if bulk data takes it now */
  uint32_t messages; /* 1 if messages and low-latency transfers take it now */
  uint32_t weight;   /* its share of bulk data, against the other paths' weights */
  uint32_t lanes;    /* open, of this engine's own */
  uint64_t bytes;    /* of this engine's transfers, confirmed over it */
  uint64_t round_trip_ns;
  uint64_t lanes_replaced;
  uint64_t failovers;
} zcube_path;

/* Fills up to `capacity` entries and stores how many paths the peer has: none until it has been reached.
 * Set `struct_size` in the first entry. `paths` may be null if `capacity` is 0. */
zcube_status zcube_peer_paths(zcube_engine* engine, zcube_peer peer, zcube_path* paths, size_t capacity, size_t* count);

/* ---- Transfers ---- */

/* Addresses are virtual addresses in each process. An array element, so it never grows. */
typedef struct zcube_segment {
  uint64_t local;
  uint64_t remote;
  uint64_t length;
} zcube_segment;

/* Block b of a layer starts at base + b * stride on each side. `length` bytes move, `repeat` times (0 means once),
 * each time a step further on. An array element, so it never grows. */
typedef struct zcube_layer {
  uint64_t local_base;
  uint64_t remote_base;
  uint64_t local_stride;
  uint64_t remote_stride;
  uint64_t length;
  uint64_t repeat;
  uint64_t local_step;
  uint64_t remote_step;
} zcube_layer;

/* In every layer, block local_blocks[i] pairs with block remote_blocks[i]. This is arithmetic on addresses, which knows
 * no layer's end. For a KV cache use zcube_blocks, which does. */
typedef struct zcube_pages {
  size_t struct_size;
  const zcube_layer* layers;
  size_t layer_count;
  const uint64_t* local_blocks;
  const uint64_t* remote_blocks;
  size_t block_count;
} zcube_pages;

/* In each chosen layer of two caches, block local_blocks[i] pairs with block remote_blocks[i]. */
typedef struct zcube_blocks {
  size_t struct_size;
  const uint64_t* local_blocks;
  const uint64_t* remote_blocks;
  size_t block_count;
  /* `layer_count` layers from these on. With all three 0, every layer, and the caches must have equally many. */
  size_t local_layer;
  size_t remote_layer;
  size_t layer_count;
  /* A part of each block, as for one rank's heads: `length` bytes at these offsets, `repeat` times (0 means once), each
   * time a step further on. With all six 0, whole blocks, which must be equally long. */
  uint64_t length;
  uint64_t local_offset;
  uint64_t remote_offset;
  uint64_t repeat;
  uint64_t local_step;
  uint64_t remote_step;
} zcube_blocks;

/* The peer gets one ZCUBE_EVENT_NOTIFICATION when the data is placed and quiet. Implied by `notification`. */
#define ZCUBE_NOTIFY 0x1U
/* Take the shortest path instead of spraying. A small transfer is posted by the caller, and zcube_wait polls briefly.
 */
#define ZCUBE_LOW_LATENCY 0x2U
/* Notify after all of this engine's earlier transfers with the tag, with their byte count and first error, which
 * is then this transfer's status too. One that was refused or cancelled counts as an error. If this transfer fails
 * itself, the peer is notified of that, at once or at the next contact. Needs a tag. */
#define ZCUBE_LAST 0x4U
/* This engine gets a ZCUBE_EVENT_COMPLETION when the transfer ends. */
#define ZCUBE_REPORT_COMPLETION 0x8U
/* For a write whose target waits for a notification or a fence, which then makes the data visible. Success says only
 * that the target's NIC has the data. On verbs this saves a small read behind each chunk. */
#define ZCUBE_DEFER_FLUSH 0x10U

typedef struct zcube_options {
  size_t struct_size;
  uint32_t flags;
  uint32_t timeout_ms; /* 0 for the `transfer_timeout_ms` setting; one hour at most */
  zcube_tag tag;       /* from the peer's zcube_request_open or zcube_tag_create; 0 for none */
  const void* notification;
  size_t notification_length;
  void* user; /* comes back in the result and the completion event */
} zcube_options;

/* These submit and return: they never wait for the network. `options` may be null. An empty list is a round trip.
 * The local memory belongs to the library until the transfer ends. Transfers are not ordered among themselves.
 * Pass `*transfer` to zcube_release. If `transfer` is null, a failure comes as a ZCUBE_EVENT_COMPLETION. */
zcube_status zcube_write(zcube_engine* engine, zcube_peer peer, const zcube_segment* segments, size_t count,
                         const zcube_options* options, zcube_transfer** transfer);
zcube_status zcube_read(zcube_engine* engine, zcube_peer peer, const zcube_segment* segments, size_t count,
                        const zcube_options* options, zcube_transfer** transfer);
zcube_status zcube_write_pages(zcube_engine* engine, zcube_peer peer, const zcube_pages* pages,
                               const zcube_options* options, zcube_transfer** transfer);
zcube_status zcube_read_pages(zcube_engine* engine, zcube_peer peer, const zcube_pages* pages,
                              const zcube_options* options, zcube_transfer** transfer);
/* Between `cache` and the cache whose description `peer` was connected with. A layer, a block id or a part that either
 * cache does not have gives ZCUBE_ERR_INVALID_ARGUMENT. */
zcube_status zcube_write_blocks(zcube_engine* engine, zcube_peer peer, const zcube_cache* cache,
                                const zcube_blocks* blocks, const zcube_options* options, zcube_transfer** transfer);
zcube_status zcube_read_blocks(zcube_engine* engine, zcube_peer peer, const zcube_cache* cache,
                               const zcube_blocks* blocks, const zcube_options* options, zcube_transfer** transfer);

/* ---- Completion ---- */

typedef struct zcube_result {
  size_t struct_size;
  zcube_status status;
  uint32_t remote_quiet; /* 0 with ZCUBE_ERR_MAY_LAND. Otherwise 1: no byte of the transfer lands at the peer later */
  uint64_t bytes;        /* confirmed */
  uint64_t elapsed_ns;   /* from submission to the end */
  void* user;
  zcube_status cause; /* with ZCUBE_ERR_MAY_LAND, why it failed; otherwise `status` */
  uint32_t reserved;
} zcube_result;

/* Returns the transfer's status once it has ended, or ZCUBE_ERR_PENDING. `result` may be null. Once a transfer has
 * ended, however it ended, nothing touches its local memory again. */
zcube_status zcube_wait(zcube_transfer* transfer, int timeout_ms, zcube_result* result);
/* 1 if zcube_wait would return at once with anything but ZCUBE_ERR_PENDING, else 0. */
int zcube_done(zcube_transfer* transfer);
/* Asks the transfer to end with ZCUBE_ERR_CANCELLED, unless it ends otherwise first. Wait for it as usual.
 * For a request this is zcube_request_abort. A fence cannot be cancelled. */
zcube_status zcube_cancel(zcube_transfer* transfer);
/* Frees the handle. A pending transfer goes on, and keeps its local memory until it ends. A failure that zcube_wait has
 * not returned comes as a ZCUBE_EVENT_COMPLETION and a warning, unless it is ZCUBE_ERR_CANCELLED. Null is allowed. */
void zcube_release(zcube_transfer* transfer);
/* Frees the handle, unless it fails. However the transfer ends or has ended, that comes as one event with `user`:
 * ZCUBE_EVENT_REQUEST for a request, and otherwise ZCUBE_EVENT_COMPLETION. */
zcube_status zcube_detach(zcube_transfer* transfer, void* user);
/* Calls `callback(user)` once, when zcube_done has become 1: on any thread, perhaps before this returns, and even after
 * zcube_release. It is for waking a scheduler, so it must return quickly and must not call the library. */
zcube_status zcube_on_end(zcube_transfer* transfer, void (*callback)(void* user), void* user);

/* ---- Requests ---- */

typedef struct zcube_request_options {
  size_t struct_size;
  uint32_t senders;    /* the engines that take part, each of which ends with ZCUBE_LAST; at least 1 */
  uint32_t timeout_ms; /* 0 for the `transfer_timeout_ms` setting; one hour at most */
  void* user;          /* comes back in the result or the event */
} zcube_request_options;

/* For the target: issues a tag, to hand to the senders by your own means, and waits for their data. The request ends
 * once, after the tag's fence, which takes `fence_timeout_ms` at most. With `request` null, the end comes as a
 * ZCUBE_EVENT_REQUEST. The senders' ZCUBE_LASTs make no events of their own unless they carry data. It ends with
 * - ZCUBE_OK: every sender's data is placed and visible, and `bytes` counts it. Use the blocks.
 * - ZCUBE_ERR_MAY_LAND: a failing NIC or GPU has failed the fence. Do not reuse the blocks.
 * - Any other error: free the blocks. It is ZCUBE_ERR_TIMEOUT, ZCUBE_ERR_CANCELLED, the error of a sender that failed,
 *   gave up or was lost, or ZCUBE_ERR_LIMIT if more senders came than it was opened for. */
zcube_status zcube_request_open(zcube_engine* engine, const zcube_request_options* options, zcube_tag* tag,
                                zcube_transfer** request);
/* Starts the fence at once. The request then ends with ZCUBE_ERR_CANCELLED, unless it was ending already. */
zcube_status zcube_request_abort(zcube_engine* engine, zcube_tag tag);

/* Issues a bare tag, for a target that does its own counting. It lives until zcube_fence_tag. */
zcube_status zcube_tag_create(zcube_engine* engine, zcube_tag* tag);
/* Retires the tag. When the fence ends with ZCUBE_OK, what has arrived is visible, and no data with the tag lands or is
 * read, now or later. Senders get `timeout_ms` (0 for the `fence_timeout_ms` setting) to drain; then their lanes are
 * closed. So only a failing NIC or GPU can fail a fence, with ZCUBE_ERR_SYSTEM: then do not reuse the memory.
 * A tag may be fenced again, and a request's is aborted. If `fence` is null, a failure comes as a
 * ZCUBE_EVENT_COMPLETION. */
zcube_status zcube_fence_tag(zcube_engine* engine, zcube_tag tag, uint32_t timeout_ms, zcube_transfer** fence);
/* The same for every transfer that the peer submitted before this call, connected or not. It may also stop those that
 * the peer submits until it learns of the fence. It ends with ZCUBE_ERR_UNREACHABLE, and has fenced nothing, if the
 * handle is for a bare "host:port" that has not answered yet. */
zcube_status zcube_fence_peer(zcube_engine* engine, zcube_peer peer, uint32_t timeout_ms, zcube_transfer** fence);
/* For the sender: gives the request up. Cancels its pending transfers to `peer` that carry the tag, and fails any later
 * ZCUBE_LAST. Once they have ended, the peer gets a notification with ZCUBE_LAST and an error, unless it has had one
 * for all of them already. */
zcube_status zcube_cancel_tag(zcube_engine* engine, zcube_peer peer, zcube_tag tag);

/* ---- Events ---- */

/* Sends up to ZCUBE_MAX_MESSAGE bytes. Messages arrive once and in order per peer. The handle ends when the peer's
 * engine has queued the message. If `transfer` is null, a failure comes as a ZCUBE_EVENT_COMPLETION. */
zcube_status zcube_send(zcube_engine* engine, zcube_peer peer, const void* data, size_t length,
                        zcube_transfer** transfer);

typedef enum zcube_event_type {
  ZCUBE_EVENT_NOTIFICATION = 1, /* status, tag, bytes, flags (ZCUBE_LAST), and the notification as data */
  ZCUBE_EVENT_MESSAGE = 2,      /* the message as data */
  ZCUBE_EVENT_PEER_UP = 3,
  ZCUBE_EVENT_PEER_LOST = 4,    /* status; with ZCUBE_ERR_UNREACHABLE the peer may yet come back */
  ZCUBE_EVENT_PATH_CHANGED = 5, /* path, path_state: it went down, came back or changed weight */
  ZCUBE_EVENT_COMPLETION = 6,   /* status, cause, tag, bytes, remote_quiet, user */
  ZCUBE_EVENT_REQUEST = 7       /* the same fields: a request has ended */
} zcube_event_type;

typedef struct zcube_event {
  size_t struct_size;
  zcube_event_type type;
  zcube_status status;
  zcube_peer peer; /* the oldest handle from zcube_connect to that peer, or else one that the engine made */
  zcube_tag tag;
  uint64_t bytes;
  void* user;
  size_t length; /* of the data */
  uint32_t flags;
  uint32_t remote_quiet;
  char path[8];
  zcube_path_state path_state;
  zcube_status cause; /* as in zcube_result */
} zcube_event;

/* Takes the next event and copies its data to `data`, or returns ZCUBE_ERR_PENDING. If the data is longer than
 * `capacity`, it fills `event`, leaves it queued and returns ZCUBE_ERR_LIMIT. If the event's status is an error,
 * zcube_last_error() gives its message. Of a peer's or a path's unread changes, only the latest is kept. */
zcube_status zcube_poll(zcube_engine* engine, zcube_event* event, void* data, size_t capacity, int timeout_ms);
/* A descriptor that is readable while events are queued. The engine owns it: poll it, but never read or close it. */
zcube_status zcube_event_fd(zcube_engine* engine, int* fd);

/* ---- Counters ---- */

typedef struct zcube_counters {
  size_t struct_size;
  char wire[16]; /* "verbs", "tcp" or "dpdk" */
  /* Now. */
  uint64_t ports;
  uint64_t ports_up;
  uint64_t peers;
  uint64_t lanes; /* this engine's and its peers' */
  uint64_t regions;
  uint64_t tags;
  uint64_t transfers_pending;
  uint64_t events_queued;
  /* Since zcube_open. Messages count as transfers. */
  uint64_t transfers_succeeded;
  uint64_t transfers_failed;
  uint64_t bytes_written;
  uint64_t bytes_read;
  uint64_t chunks_posted;
  uint64_t chunks_resent;
  uint64_t lanes_replaced;
  uint64_t failovers; /* working paths that were declared dead */
  uint64_t paths_restored;
  uint64_t weight_changes;
  uint64_t fences;
  uint64_t fences_forced; /* that reached their deadline and closed a sender's lanes */
} zcube_counters;

zcube_status zcube_stats(zcube_engine* engine, zcube_counters* counters);

#define ZCUBE_METRICS_JSON 1U
#define ZCUBE_METRICS_PROMETHEUS 2U

/* The counters, and bytes, rates, retries, failovers and latencies for each port and path, as ASCII text that ends
 * with a zero. The caller owns `*text`. */
zcube_status zcube_metrics(zcube_engine* engine, uint32_t format, char** text);
/* Null is allowed. */
void zcube_metrics_free(char* text);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
