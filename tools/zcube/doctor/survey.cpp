#include "doctor/survey.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "doctor/dpdk_checks.hpp"
#include "doctor/gateway.hpp"
#include "doctor/gpu_checks.hpp"
#include "doctor/port_checks.hpp"
#include "doctor/route_checks.hpp"
#include "doctor/wire_checks.hpp"
#include "engine/dpdk_ports.hpp"
#include "engine/secret_files.hpp"

namespace zcube::command::doctor {
namespace {

using detail::WireChoice;

// A privileged process may pass its limit, and only trying tells: a container's root has the capability in name only.
uint64_t memlock_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return UINT64_MAX;
  const size_t size = limit.rlim_cur + 2 * getpagesize();
  void* range = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) return limit.rlim_cur;
  const bool exempt = mlock2(range, size, MLOCK_ONFAULT) == 0;
  munmap(range, size);
  return exempt ? UINT64_MAX : limit.rlim_cur;
}

std::vector<unsigned> allowed_cpus(const detail::Settings& settings) {
  std::vector<unsigned> cpus = settings.cpus;
  cpu_set_t allowed;
  if (!cpus.empty() || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

const WireChecks& first_choice(WireChoice wire) {
  if (wire == WireChoice::kDpdk) return kDpdkChecks;
  return wire == WireChoice::kTcp ? kTcpChecks : kVerbsChecks;
}

// As an engine chooses.
const WireChecks& choose_wire(const Surroundings& around, std::vector<detail::PortSpec>& specs, Findings& findings) {
  const WireChecks& wanted = first_choice(around.settings.wire);
  try {
    specs = wanted.choose_ports(around);
    return wanted;
  } catch (const Error& error) {
    if (around.settings.wire != WireChoice::kAuto || error.status() != ZCUBE_ERR_NO_DEVICE) throw;
    specs = kTcpChecks.choose_ports(around);
    findings.warning("no_rdma", std::string("an engine falls back to tcp, because ") + error.what(),
                     "bring up an RDMA port with an IP address, or set wire=tcp if that is meant");
    return kTcpChecks;
  }
}

Port port_from(const detail::PortSpec& spec, const detail::Links& links) {
  const detail::PortBinding binding = spec.binding(links);
  return {.name = spec.label,
          .netdev = binding.netdev.empty() && !spec.netdevs.empty() ? spec.netdevs.front() : binding.netdev,
          .address = binding.address,
          .prefix_bits = binding.prefix_bits,
          .up = binding.up,
          .rdma_device = spec.rdma ? spec.rdma->device : ""};
}

void check_network(const Setup& setup, Host& host, Findings& findings) {
  detail::Poller poller;
  const detail::Links links(poller);
  const std::vector<detail::RdmaPort> rdma = detail::list_rdma_ports();
  detail::Settings settings = setup.settings();
  // A ZCube engine is one NIC, so there the first GPU chooses, as for rank 0. Elsewhere every port is checked.
  const bool one_gpu = !settings.gpu.empty() || (settings.shape.is_zcube() && settings.follows_gpu());
  const Seat seat{allowed_cpus(settings), one_gpu ? host.gpu : ""};
  if (settings.fabric || (one_gpu && settings.follows_gpu())) {
    settings = place_engine(
        settings, {host.name, seat.gpu,
                   settings.owns_dpdk_ports() ? owned_dpdk_ports(settings) : local_ports(settings, links, rdma)});
    host.index = settings.index;
  }
  std::vector<detail::PortSpec> specs;
  const WireChecks& wire = choose_wire({settings, links, rdma, setup.listener()}, specs, findings);
  host.wire = wire.name;
  for (const detail::PortSpec& spec : specs) host.ports.push_back(port_from(spec, links));
  if (settings.owns_dpdk_ports()) check_dpdk_devices("/sys", setup.settings(), host, findings);
  check_ports("/sys", seat, host, findings);
  wire.check(specs, host, findings);
  check_routes(links, host, findings);
  if (host.is_zcube_nic()) check_gateways(host, findings);
}

// Whether an engine can have its secret.
bool check_secret(const detail::Settings& settings, Findings& findings) {
  const char* share = "give every host the same ~/.zcube_secret, or the same `secret_file`";
  for (const std::string& warning : settings.warnings) findings.warning("secret_ignored", warning, share);
  if (!settings.authenticates) {
    findings.warning("no_authentication", "whoever reaches an engine's ports can read and write its regions",
                     "remove `authentication = none`");
  }
  if (!settings.authenticates || !settings.secret.empty()) return true;
  try {
    const std::string warning = detail::default_secret().warning;
    if (!warning.empty()) findings.warning("secret_not_kept", warning, share);
    return true;
  } catch (const Error& error) {
    findings.error("secret_refused", error.what(), "correct that file: no engine opens for this user until then");
    return false;
  }
}

void try_engine(const Setup& setup, const detail::Gpu* gpu, Host& host, Findings& findings) {
  std::vector<std::string> ports(host.ports.size());
  std::ranges::transform(host.ports, ports.begin(), &Port::name);
  const Engine engine(setup.engine(host.wire, ports));
  const Buffer buffer(engine, 4 * kKiB, ZCUBE_REMOTE_READ | ZCUBE_REMOTE_WRITE);
  if (setup.settings().owns_dpdk_ports()) check_dpdk_links(engine, findings);
  if (gpu != nullptr) check_gpu_registration(*gpu, engine, host, findings);
}

}  // namespace

Report survey(const Setup& setup) {
  const detail::Settings& settings = setup.settings();
  char name[HOST_NAME_MAX + 1] = "";
  gethostname(name, HOST_NAME_MAX);
  Report report{.host = {.name = name,
                         .wire = first_choice(settings.wire).name,
                         .shape = settings.shape,
                         .index = settings.index,
                         .traffic_class = settings.traffic_class,
                         .memlock_bytes = memlock_limit()}};
  const std::unique_ptr<detail::Gpu> gpu = open_gpu(settings.gpu, report.host, report.findings);
  const bool has_secret = check_secret(settings, report.findings);
  try {
    check_network(setup, report.host, report.findings);
    if (has_secret) try_engine(setup, gpu.get(), report.host, report.findings);
  } catch (const Error& error) {
    if (report.host.ports.empty()) {
      report.findings.error("no_device", error.what(),
                            "correct `ports`, `wire`, `gpu` or `fabric`, or the host's devices");
    } else {
      report.findings.error("engine_failed", error.what(), "remove that cause: no engine works here until then");
    }
  }
  return report;
}

}  // namespace zcube::command::doctor
