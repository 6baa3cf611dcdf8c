// A device's GID table also holds the addresses of other network namespaces, such as those of pods on macvlan.
#include <fstream>

#include "fixture.hpp"
#include "host_change.hpp"

namespace zcube::lab {
namespace {

// A macvlan of the RDMA device's netdev, in a namespace of its own, with the index 900.
HostChange add_pod(const std::string& address) {
  return {"ip netns add pod; ip link add name net1 link n0m netns pod index 900 type macvlan; ip -n pod address add " +
              address + "/24 dev net1; ip -n pod link set dev net1 up",
          "ip -n pod link delete dev net1; ip netns delete pod"};
}

// The kernel adds GIDs in the background.
bool pod_has_ipv4_gid() {
  for (int index = 0; index < 16; ++index) {
    const std::string port = "/sys/class/infiniband/rxe_n0m/ports/1/";
    std::string netdev, gid;
    std::ifstream(port + "gid_attrs/ndevs/" + std::to_string(index)) >> netdev;
    std::ifstream(port + "gids/" + std::to_string(index)) >> gid;
    if (netdev == "net1" && gid.starts_with("0000")) return true;
  }
  return false;
}

TEST(SingleDevice, IsNotGivenANetdevWhoseIndexAPodHasToo) {
  const HostChange pod = add_pod("10.1.0.77");
  const HostChange plain("ip link add name plain index 900 type veth; ip address add 192.0.2.1/24 dev plain",
                         "ip link delete dev plain");
  ASSERT_TRUE(eventually(pod_has_ipv4_gid));
  try {
    const Node node(0, {{"ports", "plain"}});
    ADD_FAILURE() << "it was taken for a netdev of rxe_n0m";
  } catch (const std::exception& error) {
    EXPECT_NE(std::string(error.what()).find("belongs to no RDMA device"), std::string::npos) << error.what();
  }
}

TEST(SingleDevice, KeepsToItsOwnGidWhenAPodHasItsAddress) {
  const HostChange pod = add_pod(port_address(0, 'm'));
  ASSERT_TRUE(eventually(pod_has_ipv4_gid));
  const Pair pair(0);
  Load(pair.link, {.op = Op::kWrite, .transfers = 1}).finish();
  EXPECT_EQ(pair.link.bulk(), PathNames{"0-0"});
}

}  // namespace
}  // namespace zcube::lab
