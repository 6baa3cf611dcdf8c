#include "fleet.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>

namespace bench {
namespace {

// Members are dealt out in turn, to stay within a process's limit on open files.
constexpr size_t kWorkers = 4;

struct Order {
  Fleet::Card hub;
  size_t first, end;
};

template <class Value>
void tell(int socket, const Value& value) {
  if (send(socket, &value, sizeof value, MSG_NOSIGNAL) < 0) throw std::runtime_error("the other process has ended");
}

template <class Value>
Value hear(int socket) {
  Value value{};
  if (recv(socket, &value, sizeof value, 0) <= 0) throw std::runtime_error("the other process has ended");
  return value;
}

Fleet::Card card_of(const lab::Node& node) {
  Fleet::Card card{.memory = node.base()};
  node.own_address().copy(card.address, sizeof card.address - 1);
  return card;
}

lab::Transfer dial_and_write(const lab::Node& node, const Fleet::Card& card) {
  const zcube_segment segment{node.base(), card.memory, kPage};
  return node.write(node.connect(card.address), {&segment, 1});
}

[[noreturn]] void work(int socket, size_t worker, size_t size) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    std::map<size_t, lab::Node> members;
    for (size_t i = worker; i < size; i += kWorkers) {
      tell(socket, card_of(members.try_emplace(i, kFar, kQuiet, kPage).first->second));
    }
    for (;;) {
      const auto order = hear<Order>(socket);
      std::vector<lab::Transfer> writes;
      for (auto each = members.lower_bound(order.first); each != members.lower_bound(order.end); ++each) {
        writes.push_back(dial_and_write(each->second, order.hub));
      }
      tell(socket, count_failures(writes));
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "the peers' process: %s\n", error.what());
  }
  _exit(1);
}

}  // namespace

Fleet::Fleet(size_t size) {
  while (workers_.size() < kWorkers) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) throw std::runtime_error("cannot make a socket pair");
    const pid_t pid = fork();
    if (pid < 0) throw std::runtime_error("cannot fork");
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0) work(ends[1], workers_.size(), size);
    workers_.push_back({pid, ends[0]});
  }
  while (cards_.size() < size) cards_.push_back(hear<Card>(workers_[cards_.size() % kWorkers].socket));
}

Fleet::~Fleet() {
  for (const Worker& worker : workers_) {
    kill(worker.pid, SIGKILL);
    waitpid(worker.pid, nullptr, 0);
    close(worker.socket);
  }
}

size_t Fleet::be_called(const lab::Node& hub, size_t first, size_t end) const {
  return count_failures(start_many(end - first, [&](size_t i) { return dial_and_write(hub, cards_[first + i]); }));
}

size_t Fleet::call(const lab::Node& hub, size_t first, size_t end) const {
  for (const Worker& worker : workers_) tell(worker.socket, Order{card_of(hub), first, end});
  size_t failures = 0;
  for (const Worker& worker : workers_) failures += hear<size_t>(worker.socket);
  return failures;
}

}  // namespace bench
