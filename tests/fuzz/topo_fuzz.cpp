// The CSV files and the lists of `zcube topo`, and its escapes.
#include <algorithm>

#include "fuzzer.hpp"
#include "topo/text/escape.hpp"
#include "topo/text/flow_list.hpp"
#include "topo/text/host_names.hpp"
#include "topo/text/inventory.hpp"
#include "topo/text/lists.hpp"
#include "topo/text/numbers.hpp"

namespace zcube::fuzz {
namespace {

namespace topo = command::topo;

constexpr Shape kTopoShape{2048, 64};

bool feed_flows(std::string_view input) {
  return parses(ZCUBE_ERR_INVALID_ARGUMENT, [&] {
    for (const topo::Flow& flow : topo::parse_flows(input, "f.csv", kTopoShape.nics, {1}).flows) {
      expect(std::max(flow.from, flow.to) < kTopoShape.nics && flow.from != flow.to, "a flow joins two NICs");
      expect(flow.bytes > 0 && flow.bytes <= topo::kLargestTransfer, "a flow's size is in range");
    }
  });
}

Inputs flow_seeds() {
  return {"from,to,bytes\n0,1029,1572864\n7,3,\n",
          "\xef\xbb\xbfsep=;\r\nFrom;To;Size (MiB)\r\n0;1.029;1,5\r\n",
          "A title,,\n,,\n SRC , Dst , note \n\"nic0\",\"1,029\",\"a,\n\"\"b\"\n",
          "| from | to | bytes |\n|---|---|---|\n| 0 | 1.024E+03 | 1536K |\n",
          as_utf16("0\t1\t2\n"),
          "# from to size (MB) job\n0 1 2 a # b\nTotal\n",
          "from,to,size,unit\n0,1,2,GB\n"};
}

bool feed_inventory(std::string_view input) {
  return parses(ZCUBE_ERR_INVALID_ARGUMENT, [&] {
    uint32_t next = 0;
    for (const FabricNic& nic : topo::parse_inventory(input, "h.csv", {8, 2}, "1a:00.0,3e:00.0").nics) {
      expect(nic.index >= std::exchange(next, nic.index + 1) && nic.index < 8, "indexes rise, within the fabric");
      expect(nic.node.find_first_of("\"\\\n") == std::string::npos, "a name cannot break out of a fabric file");
      expect(nic.node.empty() || topo::host_name_problem(nic.node).empty(), "check-fabric would pass the name");
      expect(nic.addresses.size() == 2 || (!nic.node.empty() && !nic.pci.empty()), "a NIC can be found");
    }
  });
}

Inputs inventory_seeds() {
  return {"Our hosts\nHostname\na\nb\n",
          "NAME STATUS\ngpu-1 Ready\n#gpu-2 Ready\nTotal 1\n",
          "#,node,note\n1,a,\"b\nc\"\n",
          "Host;PCI\r\na;1a:00.0, 3e:00.0\r\n",
          "index,node,pci,s_pci,m_switch\n0,a,1a:00.0,3e:00.0,switch1\n",
          "IP (S),IP (M)\n10.2.0.2/24,10.1.0.2/24\n"};
}

// The first byte picks the list.
bool feed_topo_list(std::string_view input) {
  if (input.empty()) return false;
  const std::string shown = topo::xml_text(input) + topo::csv_cell(input);
  expect(std::ranges::none_of(shown, [](unsigned char letter) { return letter < ' '; }), "escapes leave no control");
  expect(topo::xml_text(input).find_first_of("<>\"") == std::string::npos, "an escape leaves no markup");

  std::array<std::string_view, 4> lists;
  lists[static_cast<uint8_t>(input[0]) % lists.size()] = input.substr(1);
  const topo::Wiring wiring = topo::Wiring::full(kTopoShape);
  return parses(ZCUBE_ERR_INVALID_ARGUMENT, [&] {
    if (!lists[0].empty()) expect(topo::parse_nic_set("set", lists[0], 64).back() < 64, "a set is in the fabric");
    const topo::Failures failures = topo::parse_failures(lists[1], lists[2], lists[3], wiring);
    for (const auto& port : failures.ports) expect(port.nic < kTopoShape.nics, "a port is in the fabric");
    for (const auto& cable : failures.cables) {
      expect(cable.odd % 2 == 1 && cable.even % 2 == 0 && cable.number.value_or(0) < wiring.parallel, "a cable exists");
    }
  });
}

Inputs topo_list_seeds() { return {"0 9, 0-2;nic1 16-31:8", "1 7s,nic3M", "2 4-1:2,switch3-switch2", "3 8"}; }

const Fuzzer flows_fuzzer("topo_flows", feed_flows, flow_seeds);
const Fuzzer inventory_fuzzer("topo_inventory", feed_inventory, inventory_seeds);
const Fuzzer topo_list_fuzzer("topo_list", feed_topo_list, topo_list_seeds);

}  // namespace
}  // namespace zcube::fuzz
