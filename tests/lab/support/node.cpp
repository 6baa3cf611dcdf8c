#include "node.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace zcube::lab {
namespace {

void check_system(bool succeeded, const std::string& what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

Settings settings_of(int nic) {
  const Lab& lab = this_lab();
  const std::string port = (lab.verbs ? "rxe_n" : "n") + std::to_string(nic);
  if (lab.nics == 1) return {{"wire", "verbs"}, {"ports", port + "m"}};
  return {{"wire", lab.verbs  ? "verbs"
                   : lab.dpdk ? "dpdk"
                              : "tcp"},
          {"ports", port + "m," + port + "s"},
          {"nics", std::to_string(lab.nics)},
          {"nics_per_switch", std::to_string(lab.per_switch)},
          {"index", std::to_string(nic)}};
}

void enter_host(int nic) {
  const std::string path = "/run/netns/host" + std::to_string(nic);
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  check_system(fd >= 0, path);
  const int result = setns(fd, CLONE_NEWNET);
  close(fd);
  check_system(result == 0, "setns");
}

zcube_engine* open_engine(int nic, Settings settings) {
  settings.merge(settings_of(nic));
  zcube_config* config = nullptr;
  check(zcube_config_create(&config));
  const std::unique_ptr<zcube_config, decltype(&zcube_config_destroy)> owner(config, zcube_config_destroy);
  for (const auto& [key, value] : settings) {
    if (!value.empty()) check(zcube_config_set(config, key.c_str(), value.c_str()));
  }
  // The engine's thread inherits the namespace, and the caller's thread keeps its own.
  const auto open_on_host = [&] {
    if (!this_lab().verbs) enter_host(nic);
    zcube_engine* engine = nullptr;
    check(zcube_open(config, &engine));
    return engine;
  };
  return std::async(std::launch::async, open_on_host).get();
}

std::string peer_program() { return std::filesystem::read_symlink("/proc/self/exe").replace_filename("lab_peer"); }

}  // namespace

void check(zcube_status status) {
  if (status == ZCUBE_OK) return;
  const std::string message = zcube_last_error();
  throw std::runtime_error(zcube_status_name(status) + (": " + message));
}

Memory::Memory(size_t size) : fd_(memfd_create("lab", MFD_CLOEXEC)) {
  check_system(fd_ >= 0 && ftruncate(fd_, static_cast<off_t>(size)) == 0, "memfd");
  map(size);
}

Memory::Memory(const std::string& path) : fd_(open(path.c_str(), O_RDWR | O_CLOEXEC)) {
  check_system(fd_ >= 0, path);
  map(lseek(fd_, 0, SEEK_END));
}

Memory::~Memory() {
  munmap(bytes_.data(), bytes_.size());
  close(fd_);
}

std::string Memory::path() const { return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(fd_); }

void Memory::map(size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd_, 0);
  check_system(start != MAP_FAILED, "mmap");
  bytes_ = {static_cast<uint8_t*>(start), size};
}

std::string Target::address(char rail, int ip_version) const {
  // The guest's hosts share one namespace, where TCP takes the loopback device whatever the address.
  const char* loopback = ip_version == 4 ? "127.0.0.1" : "::1";
  const std::string host = this_lab().verbs ? loopback : port_address(nic(), rail, ip_version);
  const std::string own = own_address();
  return (ip_version == 4 ? host : '[' + host + ']') + own.substr(own.rfind(':'));
}

Node::Node(int nic, const Settings& changes, size_t bytes) : nic_(nic), memory_(bytes) {
  engine_.reset(open_engine(nic, changes));
  add_region(memory_.bytes());
}

zcube_region Node::add_region(std::span<uint8_t> bytes) const {
  zcube_region region = 0;
  check(zcube_register(engine(), bytes.data(), bytes.size(), ZCUBE_REMOTE_READ | ZCUBE_REMOTE_WRITE, &region));
  return region;
}

zcube_peer Node::connect(const std::string& peer_address) const {
  zcube_peer peer = 0;
  check(zcube_connect(engine(), peer_address.c_str(), &peer));
  return peer;
}

Transfer Node::write(zcube_peer peer, std::span<const zcube_segment> segments, zcube_options options) const {
  options.struct_size = sizeof options;
  zcube_transfer* handle = nullptr;
  check(zcube_write(engine(), peer, segments.data(), segments.size(), &options, &handle));
  return Transfer(handle);
}

Request Node::open_request(uint32_t senders, Duration timeout) const {
  const zcube_request_options options{sizeof options, senders, static_cast<uint32_t>(timeout.count()), nullptr};
  zcube_tag tag = 0;
  zcube_transfer* handle = nullptr;
  check(zcube_request_open(engine(), &options, &tag, &handle));
  return {Transfer(handle), tag};
}

zcube_tag Node::create_tag() const {
  zcube_tag tag = 0;
  check(zcube_tag_create(engine(), &tag));
  return tag;
}

zcube_counters Node::counters() const {
  zcube_counters counters{};
  counters.struct_size = sizeof counters;
  check(zcube_stats(engine(), &counters));
  return counters;
}

std::optional<zcube_event> Node::next_event(zcube_event_type type, Duration limit, uint64_t* number) {
  const auto deadline = Clock::now() + limit;
  for (;;) {
    const Duration left = std::max(Duration(0), std::chrono::ceil<Duration>(deadline - Clock::now()));
    zcube_event event{};
    event.struct_size = sizeof event;
    const zcube_status status =
        zcube_poll(engine(), &event, number, number != nullptr ? sizeof *number : 0, static_cast<int>(left.count()));
    if (status == ZCUBE_ERR_PENDING) return std::nullopt;
    check(status);
    if (event.type == type) return event;
  }
}

std::optional<uint64_t> Node::next_notification(Duration limit) {
  uint64_t number = 0;
  const std::optional<zcube_event> event = next_event(ZCUBE_EVENT_NOTIFICATION, limit, &number);
  if (!event) return std::nullopt;
  check(event->status);
  return number;
}

ChildPeer::ChildPeer(int nic, const std::string& listen)
    : nic_(nic), process_({peer_program(), std::to_string(nic), listen}) {
  std::istringstream greeting(process_.read_line().value_or(""));
  std::string memory_path;
  if (!(greeting >> address_ >> base_ >> memory_path)) throw std::runtime_error("lab_peer did not start");
  memory_ = std::make_unique<Memory>(memory_path);
}

std::optional<uint64_t> ChildPeer::next_notification(Duration limit) {
  const auto line = process_.read_line(limit);
  if (!line) return std::nullopt;
  return std::stoull(*line);
}

Link::Link(Node& node, Target& target, const std::string& address)
    : node_(node), target_(target), peer_(node.connect(address)) {}

Transfer Link::write(size_t bytes, zcube_options options) const {
  const zcube_segment segment{node_.base(), target_.base(), bytes};
  return node_.write(peer_, {&segment, 1}, options);
}

std::map<std::string, zcube_path> Link::paths() const {
  zcube_path list[5]{};
  list[0].struct_size = sizeof list[0];
  size_t count = 0;
  check(zcube_peer_paths(node_.engine(), peer_, list, std::size(list), &count));
  std::map<std::string, zcube_path> paths;
  for (const zcube_path& path : std::span(list, std::min(count, std::size(list)))) paths[path.name] = path;
  return paths;
}

PathNames Link::bulk() const {
  PathNames names;
  for (const auto& [name, path] : paths()) {
    if (path.bulk != 0 && path.state == ZCUBE_PATH_UP) names.insert(name);
  }
  return names;
}

bool Link::await_bulk(const PathNames& names) const {
  return eventually([&] { return bulk() == names; });
}

void Link::settle(const PathNames& names) const {
  const auto settled = [&] {
    check(write(size_t{512} << 10).wait());
    return bulk() == names;
  };
  if (eventually(settled)) return;
  std::string message = "bulk data did not settle on the expected paths; it takes:";
  for (const std::string& name : bulk()) message += ' ' + name;
  throw std::runtime_error(message);
}

}  // namespace zcube::lab
