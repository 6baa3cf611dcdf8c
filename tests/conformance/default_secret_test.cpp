// Who gets in when nobody has set a secret.
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <list>

#include "support.hpp"

namespace conformance {
namespace {

namespace fs = std::filesystem;

class DefaultSecret : public testing::Test {
 protected:
  DefaultSecret() {
    zcube_set_logger([](void* user, zcube_log_level, const char* line) { *static_cast<std::string*>(user) += line; },
                     &lines_, ZCUBE_LOG_WARNING);
  }
  ~DefaultSecret() override {
    zcube_set_logger(nullptr, nullptr, ZCUBE_LOG_ERROR);
    setenv("HOME", real_home_.c_str(), 1);
    fs::remove_all(homes_);
  }

  // Returns the path of that user's secret.
  fs::path become(const char* user) {
    fs::create_directories(homes_ / user);
    setenv("HOME", (homes_ / user).c_str(), 1);
    return homes_ / user / ".zcube_secret";
  }
  // Once no engine runs.
  bool logged(const std::string& words) const { return lines_.find(words) != std::string::npos; }
  static zcube_status try_to_open() {
    zcube_engine* engine = nullptr;
    const zcube_status status = open_engine(settings_for(End::kA), &engine);
    zcube_close(engine);
    return status;
  }

  const std::string real_home_ = variable("HOME", "");
  const fs::path homes_ = testing::TempDir() + "zcube-homes-" + std::to_string(getpid());
  std::string lines_;
};

TEST_F(DefaultSecret, KeepsOtherUsersOutAndTellsBothEndsWhy) {
  const fs::path owners = become("owner"), strangers = become("stranger");
  {
    Node stranger(End::kA);
    become("owner");
    Node owner(End::kB), colleague(End::kA);
    EXPECT_TRUE(can_write(colleague, colleague.connect(owner.address()), owner));

    const Bytes cache = owner.patterned(KiB), loot = stranger.zeros(KiB);
    const Transfer theft = stranger.read(stranger.connect(owner.host_port()), {whole(loot, cache)});
    EXPECT_ERROR(theft.wait(), ZCUBE_ERR_INCOMPATIBLE, strangers.string() + "\"; give both hosts the same");
    EXPECT_TRUE(is_zero(loot));
  }
  EXPECT_TRUE(logged(owners.string() + "\"; give both hosts the same"));
  EXPECT_EQ(fs::status(owners).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(DefaultSecret, EnginesThatRaceToMakeItAgree) {
  const fs::path secret = become("racer");
  std::list<std::future<std::unique_ptr<Node>>> openings;
  for (int count = 0; count < 6; ++count) {
    openings.push_back(std::async(std::launch::async, [] { return std::make_unique<Node>(End::kA); }));
  }
  std::vector<std::unique_ptr<Node>> nodes;
  for (auto& opening : openings) nodes.push_back(opening.get());
  for (const auto& node : nodes) EXPECT_OK(node->send(node->connect(nodes[0]->address()), "").wait());
  EXPECT_EQ(list_directory(secret.parent_path().c_str()).size(), 1U);
}

TEST_F(DefaultSecret, IsRefusedIfOthersCanReadItOrOwnIt) {
  const fs::path secret = become("careless");
  ASSERT_OK(try_to_open());
  for (const mode_t mode : {0640, 0604, 0620}) {
    chmod(secret.c_str(), mode);
    EXPECT_ERROR(try_to_open(), ZCUBE_ERR_CONFIG, "chmod 600");
  }
  chmod(secret.c_str(), 0600);
  std::ofstream(secret) << "short\n";
  EXPECT_ERROR(try_to_open(), ZCUBE_ERR_CONFIG, "too short");
  if (chown(secret.c_str(), geteuid() + 1, -1) != 0) GTEST_SKIP() << "only root can give a file away";
  EXPECT_ERROR(try_to_open(), ZCUBE_ERR_CONFIG, "another user owns it");
}

TEST_F(DefaultSecret, IsTheProcesssOwnWhereNoneCanBeKept) {
  become("settled");
  {
    Node settled(End::kA);
    setenv("HOME", (homes_ / "missing").c_str(), 1);
    Node one(End::kA), other(End::kB);
    EXPECT_TRUE(can_write(one, one.connect(other.address()), other));
    EXPECT_STATUS(settled.send(settled.connect(other.address()), "").wait(), ZCUBE_ERR_INCOMPATIBLE);
  }
  EXPECT_TRUE(logged("uses a random secret"));
}

}  // namespace
}  // namespace conformance
