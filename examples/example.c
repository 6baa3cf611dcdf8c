#define _POSIX_C_SOURCE 200809L

#include "example.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void check(zcube_status status) {
  if (status == ZCUBE_OK) return;
  fprintf(stderr, "error: %s", zcube_last_error());
  fprintf(stderr, " (%s)\n", zcube_status_name(status));
  exit(1);
}

zcube_status finish(zcube_transfer* transfer) {
  const zcube_status status = zcube_wait(transfer, ZCUBE_FOREVER, NULL);
  zcube_release(transfer);
  return status;
}

zcube_event next_event(zcube_engine* engine, zcube_event_type type, void* data, size_t capacity) {
  for (;;) {
    zcube_event event = {.struct_size = sizeof event};
    check(zcube_poll(engine, &event, data, capacity, ZCUBE_FOREVER));
    if (event.type == type) return event;
    if (event.type == ZCUBE_EVENT_PEER_LOST || event.type == ZCUBE_EVENT_COMPLETION) check(event.status);
  }
}

void send_last_message(zcube_engine* engine, zcube_peer peer, const void* data, size_t length) {
  zcube_transfer* message = NULL;
  check(zcube_send(engine, peer, data, length, &message));
  zcube_release(message); /* the peer may close before it confirms */
  next_event(engine, ZCUBE_EVENT_PEER_LOST, NULL, 0);
}

zcube_engine* open_engine(const char* listen) {
  zcube_config* config = NULL;
  zcube_engine* engine = NULL;
  check(zcube_config_create(&config));
  if (listen != NULL) check(zcube_config_set(config, "listen", listen));
  check(zcube_open(config, &engine));
  zcube_config_destroy(config);
  return engine;
}

static int run_listener(const example* ends, const char* listen, FILE* address_out) {
  zcube_engine* engine = open_engine(listen);
  fprintf(address_out, "%s\n", zcube_address(engine));
  fflush(address_out);
  const int status = ends->listener(engine);
  zcube_close(engine);
  return status;
}

static int run_dialler(const example* ends, const char* listen, const char* address) {
  zcube_engine* engine = open_engine(listen);
  zcube_peer peer = 0;
  check(zcube_connect(engine, address, &peer));
  const int status = ends->dialler(engine, peer);
  zcube_close(engine);
  return status;
}

static int run_both(const example* ends) {
  int pipe_ends[2];
  /* Fork before either engine opens: an engine's thread does not survive a fork. */
  const pid_t child = pipe(pipe_ends) == 0 ? fork() : -1;
  if (child < 0) {
    perror("cannot start the second process");
    return 1;
  }
  const int is_child = child == 0;
  close(pipe_ends[is_child ? 0 : 1]);
  FILE* address_pipe = is_child ? fdopen(pipe_ends[1], "w") : fdopen(pipe_ends[0], "r");
  if (address_pipe == NULL) {
    perror("fdopen");
    return 1;
  }
  if (is_child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* or it would wait for ever for a dialler that failed */
    const int status = run_listener(ends, "127.0.0.1:0", address_pipe);
    fclose(address_pipe);
    return status;
  }

  char address[256];
  const int listening = fgets(address, sizeof address, address_pipe) != NULL;
  fclose(address_pipe);
  if (!listening) return 1;
  address[strcspn(address, "\n")] = '\0';
  const int status = run_dialler(ends, "127.0.0.1:0", address);
  int child_status = 0;
  if (waitpid(child, &child_status, 0) != child || child_status != 0) return 1;
  return status;
}

int run_example(const example* ends, int argc, char** argv) {
  if (argc == 1) return run_both(ends);
  if (argc == 3 && strcmp(argv[1], ends->listener_role) == 0) return run_listener(ends, argv[2], stdout);
  if (argc == 3 && strcmp(argv[1], ends->dialler_role) == 0) return run_dialler(ends, NULL, argv[2]);
  fprintf(stderr, "usage: %s %s HOST:PORT  listen there; start this end first\n", argv[0], ends->listener_role);
  fprintf(stderr, "       %s %s HOST:PORT  connect to it\n", argv[0], ends->dialler_role);
  fprintf(stderr, "       %s  run both ends on this machine\n", argv[0]);
  return 2;
}
