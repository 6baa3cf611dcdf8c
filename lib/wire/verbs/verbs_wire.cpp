#include "wire/verbs/verbs_wire.hpp"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "gpu/flusher.hpp"
#include "wire/verbs/verbs_lane.hpp"

namespace zcube::detail {
namespace {

// SoftRoCE runs on the CPU, so it stalls whenever the host is busy.
constexpr uint32_t kSoftRoceVendor = 0xffffff;

class VerbsRegistration final : public Registration {
 public:
  std::shared_ptr<const Gpu> gpu;  // keeps the flusher at work
  std::vector<MemoryRegion> regions;
};

class VerbsWire final : public Wire {
 public:
  VerbsWire(Poller& poller, const std::vector<RdmaPort>& ports, PortSockets::Options options, const Placer& placer);

  const char* name() const override { return "verbs"; }
  WireLimits limits() const override { return limits_; }
  bool takes_dmabuf() const override { return true; }
  std::unique_ptr<Registration> register_memory(const Memory& memory) override;
  Outcome make_visible(bool /*unflushed*/) override { return flusher_.flush(); }
  PortInfo bind_port(unsigned number, const PortBinding& binding, std::string& problem) override;

  LaneId dial(const LaneRequest& request) override;
  void accept(LaneId id) override {
    sockets_.settled(id);
    with_lane(id, [](VerbsLane& lane) { lane.accept(); });
  }
  void close(LaneId id) override {
    sockets_.settled(id);
    lanes_.erase(id);
  }
  void close_all() override {
    lanes_.clear();
    sockets_.stop_listening();
  }
  void post(LaneId id, const ChunkRequest& chunk) override {
    with_lane(id, [&](VerbsLane& lane) { lane.post(chunk); });
  }
  void send(LaneId id, std::string_view frame) override {
    with_lane(id, [&](VerbsLane& lane) { lane.send(frame); });
  }
  void flush() override {
    for (const auto& device : devices_) device->tidy();
  }
  void poll() override {
    for (const auto& device : devices_) device->poll_unarmed();
  }
  void arm(bool own_chunks) override {
    for (const auto& device : devices_) device->arm(own_chunks ? Device::Armed::kForAll : Device::Armed::kForPeers);
  }

 private:
  struct Port {
    size_t device = 0;
    uint8_t number = 0;
    bool lost = false;  // by an event that the engine has not seen yet
    bool active = false;
    int netdev_index = 0;
  };

  template <class Action>
  void with_lane(LaneId id, const Action& action) {
    const auto entry = lanes_.find(id);
    if (entry == lanes_.end()) return;
    try {
      action(*entry->second);
    } catch (const Error& error) {
      entry->second->fail(error.what());
    }
  }
  size_t open_device(Poller& poller, const std::string& name);
  std::unique_ptr<VerbsRegistration> register_pieces(const Memory& memory, const std::optional<Dmabuf>& dmabuf) const;
  std::unique_ptr<VerbsRegistration> register_device_memory(const Memory& memory) const;
  LaneId add_lane(unsigned port, const IpAddress& remote);
  LaneId greet(unsigned port, Fd socket, const IpAddress& remote);
  void drain_route_events();

  std::vector<std::unique_ptr<Device>> devices_;
  Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
  std::optional<Poller::Watch> watch_;
  std::vector<Port> ports_;
  VerbsLane::Shared shared_;
  PortSockets sockets_;
  WireLimits limits_{.chunk_bytes = 128 << 10,
                     .frame_bytes = VerbsLane::kFrameBytes,
                     .frames_in_flight = 8,
                     .stall_floor = 5ms,
                     .connect_floor = 400ms,
                     .poll_time = 50us};
  uint64_t largest_piece_ = UINT64_MAX;
  Flusher flusher_;
  absl::flat_hash_map<LaneId, std::unique_ptr<VerbsLane>> lanes_;
  LaneId last_lane_ = 0;
};

VerbsWire::VerbsWire(Poller& poller, const std::vector<RdmaPort>& ports, PortSockets::Options options,
                     const Placer& placer)
    : shared_{poller, placer, events, options.traffic_class},
      sockets_(poller, std::move(options),
               {std::bind_front(&VerbsWire::greet, this), [this](LaneId id) { lanes_.erase(id); }}) {
  for (const RdmaPort& port : ports) ports_.push_back({open_device(poller, port.device), port.number});
  for (const auto& device : devices_) {
    const ibv_device_attr& attributes = device->attributes();
    largest_piece_ = std::min(largest_piece_, attributes.max_mr_size);
    shared_.lane_spans = std::min<uint32_t>(shared_.lane_spans, attributes.max_qp_wr - VerbsLane::kSendSlots);
    if (attributes.vendor_id == kSoftRoceVendor) {
      limits_.stall_floor = 50ms;
      limits_.connect_floor = 1s;
      limits_.poll_time = 2ms;
    }
  }
  limits_.lane_spans = shared_.lane_spans;
  limits_.chunk_spans = std::min(kVerbsChunkSpans, shared_.lane_spans);

  channel_.reset(rdma_create_event_channel());
  if (!channel_) {
    throw Error(ZCUBE_ERR_NO_DEVICE, "cannot reach the RDMA connection manager: " + errno_text(errno) +
                                         "; load rdma_ucm and check the permissions on /dev/infiniband/rdma_cm");
  }
  shared_.channel = channel_.get();
  set_nonblocking(channel_->fd);
  watch_.emplace(poller, channel_->fd, EPOLLIN, [this](uint32_t) { drain_route_events(); });
}

size_t VerbsWire::open_device(Poller& poller, const std::string& name) {
  const size_t position = std::ranges::find(devices_, name, &Device::name) - devices_.begin();
  if (position < devices_.size()) return position;
  const auto completion = [this](const ibv_wc& done) {
    with_lane(VerbsLane::lane_of(done), [&](VerbsLane& lane) { lane.complete(done); });
  };
  const auto port_event = [this, position](uint8_t number, bool lost) {
    ports_changed = true;
    for (Port& port : ports_) {
      if (lost && port.device == position && (number == 0 || number == port.number)) port.lost = true;
    }
  };
  devices_.push_back(
      std::make_unique<Device>(poller, name, VerbsLane::kCompletions, Device::Handlers{completion, port_event}));
  return position;
}

std::unique_ptr<Registration> VerbsWire::register_memory(const Memory& memory) {
  if (!memory.device) return register_pieces(memory, memory.dmabuf);
  if (memory.device->managed) {
    throw Error(ZCUBE_ERR_INVALID_ARGUMENT,
                "a NIC cannot reach CUDA managed memory, which moves: use cudaMalloc, or set wire=tcp");
  }
  std::shared_ptr<const Gpu> gpu = flusher_.watch(memory.device->gpu);
  memory.device->synchronise_copies();
  auto registration = memory.dmabuf ? register_pieces(memory, memory.dmabuf) : register_device_memory(memory);
  registration->gpu = std::move(gpu);
  return registration;
}

std::unique_ptr<VerbsRegistration> VerbsWire::register_device_memory(const Memory& memory) const {
  std::string first_attempt;
  try {
    uint64_t offset = 0;
    // A memory region holds the dma-buf by itself.
    const Fd exported(memory.device->export_dmabuf(offset));
    return register_pieces(memory, Dmabuf{exported.get(), offset});
  } catch (const Error& error) {
    if (error.status() == ZCUBE_ERR_LIMIT) throw;
    first_attempt = error.what();
  }
  try {
    return register_pieces(memory, std::nullopt);
  } catch (const Error& error) {
    throw Error(
        error.status(),
        absl::StrCat(
            "cannot register GPU memory. As a dma-buf: ", first_attempt, ". As peer memory: ", error.what(),
            ". Use NVIDIA's open kernel modules on Linux 5.12 or later, or load nvidia-peermem, or set wire=tcp"));
  }
}

std::unique_ptr<VerbsRegistration> VerbsWire::register_pieces(const Memory& memory,
                                                              const std::optional<Dmabuf>& dmabuf) const {
  const size_t length = memory.length;
  // Relaxed ordering is safe here: nothing relies on the order of writes, only on their completion.
  unsigned access = IBV_ACCESS_RELAXED_ORDERING;
  if (memory.writable) access |= IBV_ACCESS_LOCAL_WRITE;
  if ((memory.rights & ZCUBE_REMOTE_READ) != 0) access |= IBV_ACCESS_REMOTE_READ;
  if ((memory.rights & ZCUBE_REMOTE_WRITE) != 0) access |= IBV_ACCESS_REMOTE_WRITE;

  auto registration = std::make_unique<VerbsRegistration>();
  RegionKeys& keys = registration->keys;
  keys.piece_bytes = length <= largest_piece_ ? length : std::bit_floor(largest_piece_);
  if ((length - 1) / keys.piece_bytes + 1 > kMaxKeysPerRegion / ports_.size()) {
    throw Error(ZCUBE_ERR_LIMIT, absl::StrCat("the device registers ", largest_piece_,
                                              " bytes at a time, so the region needs more than ", kMaxKeysPerRegion,
                                              " keys: register it in parts"));
  }
  for (uint64_t offset = 0; offset < length; offset += keys.piece_bytes) {
    const size_t first = registration->regions.size();
    void* start = static_cast<char*>(memory.address) + offset;
    const size_t size = std::min(keys.piece_bytes, length - offset);
    for (const auto& device : devices_) {
      registration->regions.push_back(
          dmabuf ? device->register_dmabuf(dmabuf->fd, dmabuf->offset + offset, start, size, access)
                 : device->register_memory(start, size, access));
    }
    for (const Port& port : ports_) {
      keys.local.push_back(registration->regions[first + port.device]->lkey);
      keys.remote.push_back(registration->regions[first + port.device]->rkey);
    }
  }
  return registration;
}

PortInfo VerbsWire::bind_port(unsigned number, const PortBinding& binding, std::string& problem) {
  Port& port = ports_[number];
  if (binding.up) port.netdev_index = binding.netdev_index;
  if (std::exchange(port.lost, false) || !binding.up) {
    port.active = false;
  } else if (!port.active) {
    // Only now, because the query can wait for the lock that a link's change holds.
    ibv_port_attr attributes{};
    if (ibv_query_port(devices_[port.device]->context(), port.number, &attributes) != 0) {
      problem = "its device has been reset or removed: open the engine again";
      return sockets_.bind(number, {.address = binding.address}, problem);
    }
    port.active = attributes.state == IBV_PORT_ACTIVE;
  }
  if (binding.up && !port.active) problem = "the RDMA port is not active";
  PortInfo info = sockets_.bind(number, binding, problem);
  info.up = info.up && port.active;
  return info;
}

LaneId VerbsWire::add_lane(unsigned port, const IpAddress& remote) {
  const LaneId id = ++last_lane_;
  const VerbsLane::Place place{
      *devices_[ports_[port].device], ports_[port].number, port, sockets_.address(port), remote,
      ports_[port].netdev_index};
  lanes_.emplace(id, std::make_unique<VerbsLane>(shared_, id, place));
  return id;
}

LaneId VerbsWire::dial(const LaneRequest& request) {
  const LaneId id = add_lane(request.port, request.remote.address);
  with_lane(id, [&](VerbsLane& lane) { lane.dial(sockets_.dial(request), request); });
  return id;
}

LaneId VerbsWire::greet(unsigned port, Fd socket, const IpAddress& remote) {
  const LaneId id = add_lane(port, remote);
  with_lane(id, [&](VerbsLane& lane) { lane.answer(std::move(socket)); });
  return id;
}

void VerbsWire::drain_route_events() {
  for (rdma_cm_event* raw = nullptr; rdma_get_cm_event(channel_.get(), &raw) == 0;) {
    const rdma_cm_event event = *raw;
    const auto id = reinterpret_cast<LaneId>(raw->id->context);
    // First, because destroying an id waits for this.
    rdma_ack_cm_event(raw);
    with_lane(id, [&](VerbsLane& lane) { lane.route_event(event.event, event.status); });
  }
}

}  // namespace

std::unique_ptr<Wire> open_verbs_wire(Poller& poller, const std::vector<RdmaPort>& ports, PortSockets::Options options,
                                      const Placer& placer) {
  return std::make_unique<VerbsWire>(poller, ports, std::move(options), placer);
}

}  // namespace zcube::detail
