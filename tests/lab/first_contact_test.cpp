// A peer's first transfer, under a fault that came before it.
#include <fstream>

#include "fixture.hpp"

namespace zcube::lab {
namespace {

class FirstContact : public LabTest {};

TEST_F(FirstContact, SurvivesEachSingleFault) {
  for (const char* fault :
       {"port 3 m down", "carrier 3 m down", "drop 3 m both", "drop 3 s in", "switch 3 down", "port 0 m down",
        "drop 0 m both", "drop 0 s out", "switch 1 down", "switch 2 down", "link 1 4 down"}) {
    Node target(3), sender(0);
    labctl(fault);
    EXPECT_EQ(Link(sender, target, zcube_address(target.engine())).write(1 << 20).wait(), ZCUBE_OK)
        << fault << ": " << zcube_last_error();
    labctl("reset");
  }
}

TEST_F(FirstContact, ReachesAnEngineThatListensOnOnePortThroughTheOther) {
  Node target(3, {{"listen", port_address(3, 'm')}}), sender(0);
  labctl("drop 3 m both");
  EXPECT_EQ(Link(sender, target, zcube_address(target.engine())).write(1 << 20).wait(), ZCUBE_OK) << zcube_last_error();
}

TEST_F(FirstContact, FindsTheOtherPortOfAPlainAddressInTheFabricFile) {
  const std::string path = testing::TempDir() + "first-contact-" + std::to_string(getpid()) + ".toml";
  std::ofstream file(path);
  file << "version = 1\nnics = 4\nnics_per_switch = 2\n";
  for (int nic = 0; nic < 4; ++nic) {
    file << "[[nic]]\nindex = " << nic << "\naddresses = ['" << port_address(nic, 'm') << "', '"
         << port_address(nic, 's') << "']\n";
  }
  file.close();
  Node target(3, {{"listen", ":7000"}}), sender(0, {{"fabric", path}});
  std::remove(path.c_str());
  labctl("drop 3 m both");
  EXPECT_EQ(Link(sender, target, port_address(3, 'm') + ":7000").write(1 << 20).wait(), ZCUBE_OK) << zcube_last_error();
}

}  // namespace
}  // namespace zcube::lab
