/* Four prefill ranks send a KV cache to two decode ranks, layer by layer. Each decode rank aborts its first request in
 * mid-stream and gives the same blocks to its second, which the fence makes safe.
 *
 * Each rank has an engine. Servers would run them in six processes; here one epoll loop serves them all.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "example.h"

enum { PREFILL_RANKS = 4, DECODE_RANKS = 2, SENDERS = PREFILL_RANKS / DECODE_RANKS };
enum { LAYERS = 16, CACHE_BLOCKS = 16, REQUEST_BLOCKS = 6, TOKENS = 16 };
/* A block is one row for each token, and a row holds the rank's share of the heads. */
enum { ROW_BYTES = 2048, PREFILL_ROW = ROW_BYTES / PREFILL_RANKS, DECODE_ROW = ROW_BYTES / DECODE_RANKS };

/* Each server has its own block allocator, so a request's blocks differ between them. */
static const uint64_t prefill_blocks[2][REQUEST_BLOCKS] = {{2, 3, 4, 15, 0, 9}, {1, 5, 6, 7, 8, 10}};
static const uint64_t decode_blocks[REQUEST_BLOCKS] = {11, 5, 6, 1, 14, 8};

/* What decode tells prefill. A server would put it in its own protocol. */
typedef struct order {
  int number;
  zcube_tag tag;
  uint64_t blocks[REQUEST_BLOCKS];
  char cache[1024];
} order;

typedef struct rank {
  int index;
  size_t row_bytes;
  uint8_t* memory;
  zcube_engine* engine;
  zcube_cache* cache;
  void (*handle)(struct rank* self, const zcube_event* event, const order* data);
  zcube_peer peers[SENDERS]; /* prefill has one */
  order pending;             /* decode's */
} rank;

static int requests_left = 2 * DECODE_RANKS;
static int writes_left;
static uint64_t wrong_bytes;

static uint8_t* row_of(const rank* self, size_t layer, uint64_t block, size_t token) {
  return self->memory + ((layer * CACHE_BLOCKS + block) * TOKENS + token) * self->row_bytes;
}

/* Stands in for the model. `token` counts through the whole request, and `column` through the rank's row. */
static uint8_t kv_byte(const rank* self, int number, size_t layer, size_t token, size_t column) {
  return (uint8_t)(1 + ((size_t)number * 101 + layer * 31 + token * 13 + self->index * self->row_bytes + column) % 251);
}

static void start_rank(rank* self, uint32_t rights, int epoll) {
  const size_t bytes = (size_t)LAYERS * CACHE_BLOCKS * TOKENS * self->row_bytes;
  self->memory = calloc(1, bytes);
  self->engine = open_engine("127.0.0.1:0");
  zcube_region region = 0;
  check(zcube_register(self->engine, self->memory, bytes, rights, &region));

  zcube_cache_layer layers[LAYERS];
  for (size_t layer = 0; layer < LAYERS; layer++) {
    layers[layer] = (zcube_cache_layer){.base = (uintptr_t)row_of(self, layer, 0, 0),
                                        .block_count = CACHE_BLOCKS,
                                        .block_bytes = TOKENS * self->row_bytes};
  }
  check(zcube_cache_create(self->engine, layers, LAYERS, &self->cache));

  int fd = -1;
  check(zcube_event_fd(self->engine, &fd));
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN, .data.ptr = self}) == 0) return;
  perror("epoll");
  exit(1);
}

/* ---- Prefill ---- */

static void send_layer(rank* self, const order* job, size_t layer) {
  const uint64_t* blocks = prefill_blocks[job->number];
  for (size_t token = 0; token < (size_t)REQUEST_BLOCKS * TOKENS; token++) {
    uint8_t* row = row_of(self, layer, blocks[token / TOKENS], token % TOKENS);
    for (size_t i = 0; i < PREFILL_ROW; i++) row[i] = kv_byte(self, job->number, layer, token, i);
  }
  /* This rank's heads go to their place in each of decode's longer rows. */
  const zcube_blocks part = {.struct_size = sizeof part,
                             .local_blocks = blocks,
                             .remote_blocks = job->blocks,
                             .block_count = REQUEST_BLOCKS,
                             .local_layer = layer,
                             .remote_layer = layer,
                             .layer_count = 1,
                             .length = PREFILL_ROW,
                             .remote_offset = (uint64_t)(self->index % SENDERS) * PREFILL_ROW,
                             .repeat = TOKENS,
                             .local_step = PREFILL_ROW,
                             .remote_step = DECODE_ROW};
  zcube_options options = {.struct_size = sizeof options, .flags = ZCUBE_REPORT_COMPLETION, .tag = job->tag};
  if (layer == 0) options.flags |= ZCUBE_NOTIFY; /* only so that decode can abort in mid-stream */
  if (layer == LAYERS - 1) options.flags |= ZCUBE_LAST;
  check(zcube_write_blocks(self->engine, self->peers[0], self->cache, &part, &options, NULL));
  writes_left++;
}

static void prefill_handles(rank* self, const zcube_event* event, const order* job) {
  if (event->type == ZCUBE_EVENT_MESSAGE) {
    if (self->peers[0] == 0) check(zcube_connect(self->engine, job->cache, &self->peers[0]));
    /* The first request is still being computed when decode gives it up. */
    const size_t ready = job->number == 0 ? LAYERS / 2 : LAYERS;
    for (size_t layer = 0; layer < ready; layer++) send_layer(self, job, layer);
  } else if (event->type == ZCUBE_EVENT_COMPLETION) {
    /* The write's local blocks are free again, however it ended. */
    if (event->cause != ZCUBE_ERR_FENCED) check(event->status);
    writes_left--;
  }
}

/* ---- Decode ---- */

static void open_request(rank* self, int number) {
  order* job = &self->pending;
  job->number = number;
  memcpy(job->blocks, decode_blocks, sizeof job->blocks);
  snprintf(job->cache, sizeof job->cache, "%s", zcube_cache_description(self->cache));
  const zcube_request_options options = {
      .struct_size = sizeof options, .senders = SENDERS, .timeout_ms = 60000, .user = job};
  check(zcube_request_open(self->engine, &options, &job->tag, NULL));
  for (int i = 0; i < SENDERS; i++) check(zcube_send(self->engine, self->peers[i], job, sizeof *job, NULL));
}

static void verify(const rank* self, const order* job) {
  for (size_t layer = 0; layer < LAYERS; layer++) {
    for (size_t token = 0; token < (size_t)REQUEST_BLOCKS * TOKENS; token++) {
      const uint8_t* row = row_of(self, layer, job->blocks[token / TOKENS], token % TOKENS);
      for (size_t i = 0; i < DECODE_ROW; i++) wrong_bytes += row[i] != kv_byte(self, job->number, layer, token, i);
    }
  }
}

static void decode_handles(rank* self, const zcube_event* event, const order* data) {
  (void)data;
  if (event->type == ZCUBE_EVENT_COMPLETION) check(event->status); /* an order was not delivered */
  if (event->type == ZCUBE_EVENT_NOTIFICATION && event->tag == self->pending.tag && self->pending.number == 0) {
    check(zcube_request_abort(self->engine, event->tag));
  }
  if (event->type != ZCUBE_EVENT_REQUEST) return;

  const order* job = event->user;
  printf("decode rank %d: request %d ended with %s\n", self->index, job->number, zcube_status_name(event->status));
  requests_left--;
  if (job->number == 0 && event->status == ZCUBE_ERR_CANCELLED) {
    open_request(self, 1); /* it is fenced, so its blocks are free */
  } else {
    check(event->status);
    verify(self, job);
  }
}

int main(void) {
  static rank ranks[PREFILL_RANKS + DECODE_RANKS];
  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  for (int i = 0; i < PREFILL_RANKS; i++) {
    ranks[i] = (rank){.index = i, .row_bytes = PREFILL_ROW, .handle = prefill_handles};
    start_rank(&ranks[i], 0, epoll);
  }
  for (int i = 0; i < DECODE_RANKS; i++) {
    rank* self = &ranks[PREFILL_RANKS + i];
    *self = (rank){.index = i, .row_bytes = DECODE_ROW, .handle = decode_handles};
    start_rank(self, ZCUBE_REMOTE_WRITE, epoll);
    for (int k = 0; k < SENDERS; k++) {
      check(zcube_connect(self->engine, zcube_address(ranks[i * SENDERS + k].engine), &self->peers[k]));
    }
    open_request(self, 0);
  }

  while (requests_left > 0 || writes_left > 0) {
    struct epoll_event ready;
    if (epoll_wait(epoll, &ready, 1, -1) != 1) continue;
    rank* self = ready.data.ptr;
    zcube_event event = {.struct_size = sizeof event};
    order data;
    while (zcube_poll(self->engine, &event, &data, sizeof data, 0) == ZCUBE_OK) self->handle(self, &event, &data);
  }
  printf("%llu bytes wrong\n", (unsigned long long)wrong_bytes);

  for (int i = 0; i < PREFILL_RANKS + DECODE_RANKS; i++) {
    zcube_cache_destroy(ranks[i].cache);
    zcube_close(ranks[i].engine);
    free(ranks[i].memory);
  }
  return wrong_bytes != 0;
}
