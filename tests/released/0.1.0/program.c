/* The C that the README, docs/api.md and docs/metrics.md of 0.1.0 show, built against that release's header. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zcube/zcube.h>

#define CHECK(condition) check((condition), #condition)
/* A struct as 0.1.0 sized it, and bytes behind it that the library may neither read nor write. */
#define GUARDED(type, name)               \
  struct {                                \
    type value;                           \
    unsigned char guard[64];              \
  }(name);                                \
  memset(&(name), 0xa5, sizeof(name));    \
  memset(&(name).value, 0, sizeof(type)); \
  (name).value.struct_size = sizeof(type)
#define INTACT(name) CHECK((name).guard[0] == 0xa5 && memcmp((name).guard, (name).guard + 1, 63) == 0)

static void check(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "not true: %s (%s)\n", what, zcube_last_error());
  exit(1);
}

static char cache[4096], blocks[4096];

static zcube_peer write_once(zcube_engine* engine, const char* address) {
  const zcube_segment segments[] = {{(uintptr_t)cache, (uintptr_t)blocks, 1024}};
  zcube_region region = 0;
  zcube_peer peer = 0;
  zcube_transfer* transfer = NULL;
  zcube_register(engine, cache, sizeof cache, 0, &region);
  zcube_connect(engine, address, &peer);
  zcube_write(engine, peer, segments, 1, NULL, &transfer);
  CHECK(zcube_wait(transfer, ZCUBE_FOREVER, NULL) == ZCUBE_OK);
  zcube_release(transfer);
  CHECK(memcmp(cache, blocks, 1024) == 0);
  return peer;
}

static void serve_request(zcube_engine* engine, zcube_engine* sender, zcube_peer peer) {
  const zcube_layer layer = {(uintptr_t)cache, (uintptr_t)blocks, 1024, 1024, 1024, 0, 0, 0};
  const uint64_t ids[] = {1, 2, 3};
  zcube_tag tag = 0;
  zcube_transfer *transfer = NULL, *fence = NULL;
  GUARDED(zcube_pages, pages);
  GUARDED(zcube_options, options);
  GUARDED(zcube_result, result);
  GUARDED(zcube_event, event);

  zcube_tag_create(engine, &tag);
  pages.value = (zcube_pages){sizeof(zcube_pages), &layer, 1, ids, ids, 3};
  options.value.tag = tag;
  options.value.flags = ZCUBE_LAST;
  options.value.user = cache;
  CHECK(zcube_write_pages(sender, peer, &pages.value, &options.value, &transfer) == ZCUBE_OK);
  do {
    CHECK(zcube_poll(engine, &event.value, NULL, 0, 60000) == ZCUBE_OK);
  } while (event.value.type != ZCUBE_EVENT_NOTIFICATION);
  CHECK(event.value.status == ZCUBE_OK && event.value.bytes == 3072 && event.value.tag == tag);
  zcube_fence_tag(engine, tag, 0, &fence);
  CHECK(zcube_wait(fence, ZCUBE_FOREVER, NULL) == ZCUBE_OK);
  zcube_release(fence);
  CHECK(memcmp(cache, blocks, sizeof cache) == 0);

  CHECK(zcube_wait(transfer, ZCUBE_FOREVER, &result.value) == ZCUBE_OK);
  CHECK(result.value.remote_quiet == 1 && result.value.bytes == 3072 && result.value.user == cache);
  zcube_release(transfer);
  INTACT(result);
  INTACT(event);
}

static void observe(zcube_engine* engine, zcube_peer peer) {
  char* text = NULL;
  size_t count = 0;
  GUARDED(zcube_counters, counters);
  GUARDED(zcube_path, path);

  zcube_metrics(engine, ZCUBE_METRICS_PROMETHEUS, &text);
  CHECK(text != NULL && strstr(text, "zcube_") != NULL);
  zcube_metrics_free(text);
  CHECK(zcube_stats(engine, &counters.value) == ZCUBE_OK && counters.value.bytes_written == sizeof cache);
  CHECK(zcube_peer_paths(engine, peer, &path.value, 1, &count) == ZCUBE_OK && path.value.bytes == sizeof cache);
  INTACT(counters);
  INTACT(path);
}

int main(void) {
  zcube_engine *sender = NULL, *target = NULL;
  zcube_region region = 0;
  for (size_t at = 0; at < sizeof cache; ++at) cache[at] = (char)(1 + at % 101);
  CHECK(zcube_open(NULL, &sender) == ZCUBE_OK && zcube_open(NULL, &target) == ZCUBE_OK);
  CHECK(zcube_register(target, blocks, sizeof blocks, ZCUBE_REMOTE_WRITE, &region) == ZCUBE_OK);
  const zcube_peer peer = write_once(sender, zcube_address(target));
  serve_request(target, sender, peer);
  observe(sender, peer);
  zcube_close(sender);
  zcube_close(target);
  return 0;
}
