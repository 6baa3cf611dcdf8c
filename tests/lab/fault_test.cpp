// Faults of the network. Load checks every byte, and that every notification comes once.
#include "fixture.hpp"

namespace zcube::lab {
namespace {

using namespace std::chrono_literals;

struct Fault {
  const char* name;
  const char* inject;
  const char* repair;
  const char* survivor;
  // Declaring a silent path dead takes seconds, so most such cases are repaired while it is still being probed.
  bool await_failover;
};

void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }

constexpr Fault kFaults[] = {
    {"LocalPortDown", "port 0 m down", "port 0 m up", "SM", true},
    {"CarrierLoss", "carrier 0 s down", "carrier 0 s up", "MS", true},
    {"RemotePortDown", "port 3 s down", "port 3 s up", "SM", true},
    {"SilentLoss", "drop 0 m both", "drop 0 m off", "SM", true},
    // The first loses only a write's acknowledgements; the second, only a read's requests and acknowledgements.
    {"LossTowardsTheSender", "drop 0 m in", "drop 0 m off", "SM", false},
    {"LossTowardsTheTarget", "drop 0 s out", "drop 0 s off", "MS", false},
    {"DeadLink", "link 2 3 down", "link 2 3 up", "MS", false},
    {"DeadSwitch", "switch 4 down", "switch 4 up", "SM", false},
    {"BothMPortsDown", "port 0,3 m down", "port 0,3 m up", "SS", true},
};

class FaultMatrix : public LabTest, public testing::WithParamInterface<std::tuple<Fault, Op>> {};

TEST_P(FaultMatrix, FailsOverAndReturns) {
  const auto& [fault, op] = GetParam();
  shape_sender();
  const Pair pair;
  Load load(pair.link, {.op = op});
  expect_carried_by(pair.link, load, kCrossPaths);

  labctl(fault.inject);
  expect_carried_by(pair.link, load, {fault.survivor});
  if (fault.await_failover) {
    EXPECT_TRUE(eventually([&] { return pair.sender.counters().failovers > 0; }));
  }

  labctl(fault.repair);
  expect_carried_by(pair.link, load, kCrossPaths);
  load.finish();
  EXPECT_EQ(pair.sender.counters().transfers_failed, 0U);
  if (fault.await_failover) {
    EXPECT_GT(pair.sender.counters().paths_restored, 0U);
  }
}

INSTANTIATE_TEST_SUITE_P(, FaultMatrix,
                         testing::Combine(testing::ValuesIn(kFaults), testing::Values(Op::kWrite, Op::kRead)),
                         [](const auto& test) {
                           return std::get<Fault>(test.param).name + testing::PrintToString(std::get<Op>(test.param));
                         });

// A fault that passes by itself.
class Disturbance : public LabTest, public testing::WithParamInterface<Op> {
 protected:
  static void expect_to_survive(const std::function<void(Load&)>& disturb) {
    shape_sender();
    const Pair pair;
    Load load(pair.link, {.op = GetParam()});
    expect_carried_by(pair.link, load, kCrossPaths);
    disturb(load);
    expect_carried_by(pair.link, load, kCrossPaths);
    load.finish();
    EXPECT_EQ(pair.sender.counters().transfers_failed, 0U);
  }
};

TEST_P(Disturbance, MovedGidIndexes) {
  expect_to_survive([](Load& load) {
    labctl("readdress 0 m");
    load.advance();
    labctl("readdress 3 m");
  });
}

TEST_P(Disturbance, HundredFlaps) {
  expect_to_survive([](Load&) { labctl("flap 0 m 100 20"); });
}

TEST_P(Disturbance, OutageShorterThanTheTimeout) {
  expect_to_survive([](Load&) {
    labctl("drop 0 m,s both");
    std::this_thread::sleep_for(2s);
    labctl("drop 0 m,s off");
  });
}

INSTANTIATE_TEST_SUITE_P(, Disturbance, testing::Values(Op::kWrite, Op::kRead), testing::PrintToStringParamName());

// Packed and low-latency transfers take short cuts through the engine.
class ShortCut : public LabTest {
 protected:
  static void expect_to_survive_faults(const LoadOptions& options) {
    shape_sender();
    const Pair pair;
    pair.link.settle(kCrossPaths);
    Load load(pair.link, options);
    load.advance();
    labctl("drop 0 m both");
    load.advance();
    labctl("drop 0 m off");
    labctl("port 0 s down");
    load.advance();
    load.finish();
    EXPECT_GT(pair.sender.counters().chunks_resent, 0U);
    EXPECT_EQ(pair.sender.counters().transfers_failed, 0U);
  }
};

TEST_F(ShortCut, PackedWritesFailOver) { expect_to_survive_faults({.piece_bytes = 256}); }

TEST_F(ShortCut, LowLatencyWritesFailOver) {
  expect_to_survive_faults({.window = 1, .segments = 1, .notify = false, .flags = ZCUBE_LOW_LATENCY});
}

using Recovery = LabTest;

TEST_F(Recovery, AdoptsPortsThatWereDownAtStart) {
  shape_sender();
  labctl("port 0 m down");
  labctl("port 3 s down");
  const Pair pair;
  Load load(pair.link);
  expect_carried_by(pair.link, load, {"SM"});
  labctl("port 0 m up");
  labctl("port 3 s up");
  expect_carried_by(pair.link, load, kCrossPaths);
  load.finish();
}

TEST_F(Recovery, OutageLongerThanTheTimeoutNeedsNoRestart) {
  const Pair pair;
  pair.link.settle(kCrossPaths);
  labctl("drop 0 m,s both");
  EXPECT_EQ(pair.link.write(kSegmentBytes, {.timeout_ms = 1000}).wait(), ZCUBE_ERR_MAY_LAND);
  EXPECT_TRUE(eventually([&] { return pair.link.paths().at("MS").state == ZCUBE_PATH_DOWN; }));

  labctl("drop 0 m,s off");
  Load load(pair.link);
  expect_carried_by(pair.link, load, kCrossPaths);
  load.finish();
}

TEST_F(Recovery, ForbiddenDetourIsNotTaken) {
  const Pair pair(3, {{"detours", "never"}});
  pair.link.settle(kCrossPaths);
  labctl("port 0,3 m down");
  const Traffic before = Traffic::now();
  const Transfer transfer = pair.link.write(8 * kSegmentBytes);
  EXPECT_EQ(transfer.wait(2s), ZCUBE_ERR_PENDING);
  EXPECT_EQ(pair.link.bulk(), PathNames{});
  // A detour through switch 1 or 3 would take one of these two cables, which no short path does.
  const Traffic traffic = Traffic::now().since(before);
  EXPECT_LT(traffic.cables.at("1-2") + traffic.cables.at("3-4"), kSegmentBytes);

  labctl("port 0,3 m up");
  EXPECT_EQ(transfer.wait(), ZCUBE_OK);
  EXPECT_EQ(pair.link.paths()["SS"].bytes, 0U);
}

TEST_F(Recovery, WeightsFollowASlowedPort) {
  shape_sender();
  const Pair pair;
  Load load(pair.link);
  expect_carried_by(pair.link, load, kCrossPaths);
  const auto slow_share = [&] {
    const auto paths = pair.link.paths();
    return paths.at("MS").weight / static_cast<double>(paths.at("MS").weight + paths.at("SM").weight);
  };

  shape(0, "m", this_lab().port_mbit() / 4);
  EXPECT_TRUE(eventually([&] { return slow_share() > 0.1 && slow_share() < 0.3; })) << slow_share();
  shape(0, "m", this_lab().port_mbit());
  EXPECT_TRUE(eventually([&] { return slow_share() > 0.4 && slow_share() < 0.6; })) << slow_share();
  load.finish();
  EXPECT_GE(pair.sender.counters().weight_changes, 2U);
  EXPECT_EQ(pair.sender.counters().failovers, 0U);
}

}  // namespace
}  // namespace zcube::lab
