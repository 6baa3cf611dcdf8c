/* Runs the C of the docs, as it stands there. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zcube/zcube.h>

enum { LAYERS = 2, BLOCKS = 4, BLOCK_BYTES = 512 };
typedef uint8_t memory[LAYERS][BLOCKS][BLOCK_BYTES];

static void expect(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "FAILED: %s (%s)\n", what, zcube_last_error());
  exit(1);
}

static zcube_engine* start(memory blocks, uint32_t rights, zcube_cache_layer* layers) {
  zcube_engine* engine = NULL;
  zcube_region region = 0;
  expect(zcube_open(NULL, &engine) == ZCUBE_OK, "opening");
  expect(zcube_register(engine, blocks, sizeof(memory), rights, &region) == ZCUBE_OK, "registering");
  for (int i = 0; i < LAYERS; i++) layers[i] = (zcube_cache_layer){(uintptr_t)blocks[i], BLOCKS, BLOCK_BYTES, 0};
  return engine;
}

static void prefill(const char* description, zcube_tag tag, const uint64_t* decode_blocks, size_t count) {
  static memory kv;
  memset(kv, 7, sizeof kv);
  zcube_cache_layer layers[LAYERS];
  zcube_engine* engine = start(kv, 0, layers);
  const uint64_t prefill_blocks[] = {0, 1};
  zcube_cache* cache = NULL;
  zcube_peer peer = 0;
  zcube_transfer* transfer = NULL;
  zcube_status status = ZCUBE_ERR_PENDING;
#include "api_2.inc"
  expect(status == ZCUBE_OK, "prefill's write");
  zcube_cache_destroy(cache);
  zcube_close(engine);
}

static int completed;
static void use_blocks(void) { completed++; }
static void free_blocks(void) { expect(0, "the request"); }

static void decode(void) {
  static memory kv;
  zcube_cache_layer layers[LAYERS];
  zcube_engine* engine = start(kv, ZCUBE_REMOTE_WRITE, layers);
  const uint64_t decode_blocks[] = {3, 1};
  const size_t count = 2;
  zcube_cache* cache = NULL;
  zcube_tag tag = 0;
  zcube_transfer* request = NULL;
#define tell_prefill prefill
#include "api_1.inc"
  expect(completed == 1 && kv[1][3][0] == 7 && kv[0][1][BLOCK_BYTES - 1] == 7 && kv[0][2][0] == 0, "the blocks");
  zcube_cache_destroy(cache);

#include "metrics_1.inc"
  zcube_close(engine);
}

static void plain_write(void) {
  static memory source, destination;
  zcube_cache_layer layers[LAYERS];
  zcube_engine *target = start(destination, ZCUBE_REMOTE_WRITE, layers), *engine = NULL;
  const char* address = zcube_address(target);
  void* cache = memset(source, 9, sizeof source);
  const size_t cache_bytes = sizeof source, count = 1;
  const zcube_segment segments[] = {{(uintptr_t)source, (uintptr_t)destination, sizeof source}};
  zcube_region region = 0;
  zcube_peer peer = 0;
  zcube_transfer* transfer = NULL;
#include "README_1.inc"
  expect(memcmp(source, destination, sizeof source) == 0, "the README's write");
  zcube_close(engine);
  zcube_close(target);
}

int main(void) {
  decode();
  plain_write();
  return 0;
}
