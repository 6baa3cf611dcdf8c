#include "wire/verbs/lifeline.hpp"

#include <infiniband/verbs.h>
#include <poll.h>

#include "base/codec.hpp"
#include "base/error.hpp"
#include "wire/acceptor.hpp"

namespace zcube::detail {
namespace {

constexpr size_t kTermsBytes = 96;  // padded with zeros
constexpr std::string_view kRefusal = "zcv!";
constexpr size_t kLongestRefusal = 512;

[[noreturn]] void lifeline_ended(const std::string& cause) { throw Error(ZCUBE_ERR_UNREACHABLE, cause); }

}  // namespace

Lifeline::~Lifeline() { abort_connection(socket_); }

std::optional<Terms> Lifeline::receive() {
  if (std::exchange(connecting_, false)) {
    if (const int error = take_socket_error(socket_.get())) lifeline_ended(errno_text(error));
    watch_.change(EPOLLIN);
    flush();
    return std::nullopt;
  }
  char buffer[kLongestRefusal];
  const ssize_t got = recv(socket_.get(), buffer, sizeof buffer, 0);
  if (got < 0 && errno == EAGAIN) return std::nullopt;
  if (got <= 0) lifeline_ended("the peer closed it");
  if (input_.append(buffer, got) == kOutOfFiles) lifeline_ended(kPeerOutOfFiles);
  if (input_.starts_with(kRefusal))
    lifeline_ended("the peer cannot open a lane: " + printable(input_.substr(kRefusal.size())));
  if (input_.size() < kTermsBytes) return std::nullopt;
  std::optional<Terms> terms = decode_prefix<Terms>(input_);
  if (input_.size() > kTermsBytes || !terms || terms->magic != Terms::kMagic || terms->mtu < IBV_MTU_256 ||
      terms->mtu > IBV_MTU_4096) {
    lifeline_ended("the other end is not a zcube lane");
  }
  return terms;
}

void Lifeline::send(const Terms& terms) {
  output_ = encode(terms);
  output_.resize(kTermsBytes);
  if (!connecting_) flush();
}

void Lifeline::refuse(const std::string& cause) const {
  const std::string bytes = (std::string(kRefusal) + cause).substr(0, kLongestRefusal);
  ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

bool Lifeline::has_ended() const {
  pollfd state{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&state, 1, 0) > 0;
}

void Lifeline::flush() {
  const std::string bytes = std::exchange(output_, {});
  if (::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != static_cast<ssize_t>(bytes.size())) {
    lifeline_ended("the peer closed it");
  }
}

}  // namespace zcube::detail
