#pragma once

#include <gtest/gtest.h>

#include "lab.hpp"

namespace zcube::lab {

// A change to the lab's host that labctl does not know, as two shell scripts. It lasts as long as this object.
class HostChange {
 public:
  HostChange(const std::string& script, std::string undo) : undo_(std::move(undo)) { run(script); }
  HostChange(const HostChange&) = delete;
  HostChange& operator=(const HostChange&) = delete;
  ~HostChange() { run(undo_); }

 private:
  static void run(const std::string& script) { EXPECT_TRUE(Process({"sh", "-ec", script}).wait()) << script; }

  std::string undo_;
};

}  // namespace zcube::lab
