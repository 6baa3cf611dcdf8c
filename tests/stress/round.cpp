#include "round.hpp"

#include <fcntl.h>

#include <cstring>

namespace conformance {
namespace {

Bytes pattern() {
  static std::vector<uint8_t> bytes = [] {
    std::vector<uint8_t> filled(2 * kSliceBytes);
    fill(filled, 1);
    return filled;
  }();
  return bytes;
}

}  // namespace

void log_quietly(zcube_log_level level) {
  static size_t lines = 0;
  zcube_set_logger([](void* count, zcube_log_level, const char*) { ++*static_cast<size_t*>(count); }, &lines, level);
}

Round::Round(Cluster& cluster, size_t worker, std::mt19937_64& random, bool storm)
    : cluster_(cluster), random_(random), storm_(storm), local_(from_->memory[worker]), remote_(to_->memory[worker]) {
  if (!storm) return;
  excused_.insert({ZCUBE_ERR_CLOSED, ZCUBE_ERR_PEER_LOST, ZCUBE_ERR_PEER_RESTARTED, ZCUBE_ERR_UNREACHABLE,
                   ZCUBE_ERR_UNCONFIRMED, ZCUBE_ERR_FENCED});
}

bool Round::called(zcube_status status, zcube_status also) const {
  EXPECT_TRUE(status == ZCUBE_OK || status == also || (storm_ && status == ZCUBE_ERR_CLOSED))
      << zcube_status_name(status) << ": " << zcube_last_error();
  return status == ZCUBE_OK;
}

void Round::play() {
  EXPECT_TRUE(is_zero(local_) && is_zero(remote_)) << "a byte landed after its region was deregistered";
  if (called(zcube_register(sender_, local_.data(), local_.size(), 0, &local_region_)) &&
      called(zcube_register(target_, remote_.data(), remote_.size(), kReadWrite, &remote_region_)) &&
      called(zcube_connect(sender_, zcube_address(target_), &peer_)) &&
      (one_in(2) || called(zcube_tag_create(target_, &tag_)))) {
    for (size_t slice = 0; slice < kSlices; ++slice) {
      submit_data(slice);
      if (one_in(3)) submit_message();
    }
    if (one_in(2) && !jobs_.empty()) jobs_.front().handle.wait(static_cast<int>(below(3)));
    meddle();
    look_around();
    for (const Job& job : jobs_) check(job);
  }
  fence_tag(0);
  deregister(*from_, local_region_);
  std::memset(local_.data(), 0, local_.size());
  deregister(*to_, remote_region_);
  std::memset(remote_.data(), 0, remote_.size());
  if (peer_ != 0) called(zcube_disconnect(sender_, peer_));
}

void Round::submit_data(size_t slice) {
  const uint64_t id = cluster_.ledger.new_id();
  zcube_options options = sized(zcube_options{.tag = tag_, .user = reinterpret_cast<void*>(id)});
  for (const uint32_t flag : {ZCUBE_NOTIFY, ZCUBE_LOW_LATENCY, ZCUBE_REPORT_COMPLETION}) {
    if (one_in(4)) options.flags |= flag;
  }
  if (tag_ != 0 && slice + 1 == kSlices && one_in(2)) options.flags |= ZCUBE_LAST;
  if ((options.flags & (ZCUBE_NOTIFY | ZCUBE_LAST)) != 0) {
    options.notification = &id;
    options.notification_length = sizeof id;
  }
  if (one_in(30)) {
    options.timeout_ms = 1;
    excused_.insert({ZCUBE_ERR_TIMEOUT, ZCUBE_ERR_UNCONFIRMED});
  }

  const bool read = one_in(3);
  const size_t size = 64 * below(one_in(2) ? 64 : kSliceBytes / 64);
  const Bytes local = local_.subspan(slice * kSliceBytes, size), remote = remote_.subspan(slice * kSliceBytes, size);
  const Bytes source = read ? remote : local;
  std::memcpy(source.data(), &pattern()[below(kSliceBytes)], size);
  // The small pieces are packed.
  const Segments segments = in_pieces(local, remote, one_in(2) ? 100 + below(400) : 1000 + below(kSliceBytes));
  zcube_transfer* handle = nullptr;
  if (called(one_in(4) ? submit_pages(read, local, remote, options, &handle)
                       : (read ? zcube_read : zcube_write)(sender_, peer_, segments.data(), segments.size(), &options,
                                                           &handle))) {
    jobs_.push_back({Transfer(handle), id, options.flags, source, read ? local : remote});
  }
}

// Two layers of four blocks, each in two parts.
zcube_status Round::submit_pages(bool read, Bytes local, Bytes remote, const zcube_options& options,
                                 zcube_transfer** out) {
  const uint64_t part = local.size() / 16;
  const auto layer = [&](size_t offset) {
    return zcube_layer{at(local, offset), at(remote, offset), part, part, part, 2, 4 * part, 4 * part};
  };
  const std::array layers{layer(0), layer(8 * part)};
  const std::array<uint64_t, 4> blocks{2, 0, 3, 1};
  const zcube_pages pages{sizeof pages, layers.data(), layers.size(), blocks.data(), blocks.data(), blocks.size()};
  return (read ? zcube_read_pages : zcube_write_pages)(sender_, peer_, &pages, &options, out);
}

void Round::submit_message() {
  const uint64_t id = cluster_.ledger.new_id();
  zcube_transfer* handle = nullptr;
  if (called(zcube_send(sender_, peer_, &id, sizeof id, &handle))) jobs_.push_back({Transfer(handle), id});
}

void Round::meddle() {
  switch (below(storm_ ? 13 : 12)) {
    case 0:
      excused_.insert({ZCUBE_ERR_CANCELLED, ZCUBE_ERR_UNCONFIRMED});
      for (const Job& job : jobs_) {
        if (one_in(2)) called(zcube_cancel(job.handle.get()));
      }
      return;
    case 1:
      excused_.insert({ZCUBE_ERR_CANCELLED, ZCUBE_ERR_UNCONFIRMED});
      if (tag_ != 0) called(zcube_cancel_tag(sender_, peer_, tag_));
      return;
    case 2:
      excused_.insert(ZCUBE_ERR_FENCED);
      // The short one closes the sender's lanes, which the other workers' transfers must survive.
      return fence_tag(one_in(2) ? 1 : 0);
    case 3:
      excused_.insert(ZCUBE_ERR_REMOTE_ACCESS);
      return deregister(*to_, remote_region_);
    case 4:
      return deregister(*from_, local_region_, ZCUBE_ERR_BUSY);
    case 5:
      excused_.insert({ZCUBE_ERR_CLOSED, ZCUBE_ERR_UNCONFIRMED});
      called(zcube_disconnect(sender_, std::exchange(peer_, 0)));
      return;
    case 12:
      return one_in(2) ? cluster_.replace(one_in(2) ? from_place_ : to_place_) : fence_peer();
    default:
      return;
  }
}

void Round::fence_tag(uint32_t timeout_ms) {
  zcube_transfer* fence = nullptr;
  if (tag_ == 0 || !called(zcube_fence_tag(target_, tag_, timeout_ms, &fence))) return;
  EXPECT_OK(Transfer(fence).wait());
}

void Round::fence_peer() {
  zcube_peer back = 0;
  if (!called(zcube_connect(target_, zcube_address(sender_), &back))) return;
  zcube_transfer* fence = nullptr;
  if (called(zcube_fence_peer(target_, back, one_in(2) ? 1 : 0, &fence))) {
    called(Transfer(fence).wait(), ZCUBE_ERR_UNREACHABLE);
  }
  called(zcube_disconnect(target_, back));
}

void Round::deregister(const Member& member, zcube_region& region, zcube_status also) {
  if (region != 0 && called(zcube_deregister(member.node.engine(), region), also)) region = 0;
}

void Round::look_around() {
  zcube_engine* engine = one_in(2) ? sender_ : target_;
  const uint64_t choice = below(16);
  if (auto counters = sized<zcube_counters>(); choice < 4 && called(zcube_stats(engine, &counters))) {
    EXPECT_EQ(counters.wire, wire());
    EXPECT_LE(counters.tags, kWorkers);
  }
  if (char* text = nullptr; choice >= 4 && choice < 6 && called(zcube_metrics(engine, choice - 3, &text))) {
    EXPECT_NE(std::strstr(text, "bytes_written"), nullptr);
    zcube_metrics_free(text);
  }
  std::array<zcube_path, 4> paths{sized<zcube_path>()};
  if (size_t count = 0;
      choice == 6 && peer_ != 0 &&
      called(zcube_peer_paths(sender_, peer_, paths.data(), 4, &count), storm_ ? ZCUBE_ERR_PEER_LOST : ZCUBE_OK)) {
    EXPECT_LE(count, paths.size());
  }
  if (int fd = -1; choice == 7 && called(zcube_event_fd(engine, &fd))) {
    EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    EXPECT_STRNE(zcube_version(), "");
    zcube_region region = 0;
    EXPECT_ERROR(zcube_register_dmabuf(engine, fd, 0, local_.data(), 1, 0, &region), ZCUBE_ERR_INVALID_ARGUMENT, "end");
  }
  if (choice == 8) log_quietly(static_cast<zcube_log_level>(below(ZCUBE_LOG_TRACE + 1)));
}

void Round::check(const Job& job) {
  const bool is_message = job.source.data() == nullptr;
  const zcube_result result = job.handle.result();
  // A sender that had no lane at the last round's deregistering may have bound to that region.
  const bool bound_to_old =
      result.cause == ZCUBE_ERR_REMOTE_ACCESS && std::strstr(zcube_last_error(), "deregistered") != nullptr;
  // ZCUBE_LAST passes the status on.
  if (bound_to_old) excused_.insert(result.cause);
  // Any excused failure may come before the peer has confirmed that the lanes are closed.
  EXPECT_TRUE(excused_.contains(result.cause)) << zcube_status_name(result.cause) << ": " << zcube_last_error();
  EXPECT_EQ(result.status, result.remote_quiet != 0 ? result.cause : ZCUBE_ERR_MAY_LAND);
  EXPECT_LE(result.bytes, job.source.size());
  if (result.status == ZCUBE_OK || (result.status == ZCUBE_ERR_UNCONFIRMED && (job.flags & ZCUBE_LAST) == 0)) {
    EXPECT_EQ(result.bytes, job.source.size());
    EXPECT_EQ(result.remote_quiet, 1U);
    EXPECT_TRUE(same(job.destination, job.source));
  }
  cluster_.ledger.ended(job.id, is_message ? ZCUBE_NOTIFY : job.flags, result.status,
                        is_message ? jobs_.front().id : 0);
}

}  // namespace conformance
