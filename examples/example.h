/* What the examples share: error checks, waiting, and starting the two ends. */
#ifndef ZCUBE_EXAMPLE_H
#define ZCUBE_EXAMPLE_H

#include <zcube/zcube.h>

/* Exits with status 1 and the library's message unless `status` is ZCUBE_OK. */
void check(zcube_status status);

/* `listen` may be null. Every other setting, the wire included, comes from the ZCUBE_* variables. */
zcube_engine* open_engine(const char* listen);

/* Waits for the transfer, releases it, and returns how it ended. */
zcube_status finish(zcube_transfer* transfer);

/* Skips events until one of this type comes. Exits if the peer is lost or a message fails first. */
zcube_event next_event(zcube_engine* engine, zcube_event_type type, void* data, size_t capacity);

/* Sends a last message and waits for the peer to close, so that the peer's own transfers are not cut short. */
void send_last_message(zcube_engine* engine, zcube_peer peer, const void* data, size_t length);

/* Each end returns its exit status. */
typedef struct example {
  const char* listener_role;
  int (*listener)(zcube_engine* engine);
  const char* dialler_role;
  int (*dialler)(zcube_engine* engine, zcube_peer peer);
} example;

/* Runs the end that "ROLE HOST:PORT" names or, with no arguments, both ends on 127.0.0.1.
 * Returns 0 on success, 1 on a failed run and 2 on bad usage. */
int run_example(const example* ends, int argc, char** argv);

#endif
