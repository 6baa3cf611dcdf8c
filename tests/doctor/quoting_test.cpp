#include "doctor/quoting.hpp"

#include <gtest/gtest.h>

namespace zcube::command::doctor {
namespace {

TEST(Quoting, MakesOneWordForAShell) {
  EXPECT_EQ(shell_word("eth0.7"), "eth0.7");
  EXPECT_EQ(shell_word(""), "''");
  EXPECT_EQ(shell_word("$(a);b*"), "'$(a);b*'");
  EXPECT_EQ(shell_word("it's"), R"('it'\''s')");
  EXPECT_EQ(shell_word("a\x1b'\\\xff"), R"($'a\033\047\134\377')");
}

TEST(Quoting, LeavesATerminalOnlyPrintableAscii) {
  const std::string shown = ascii_text("a \"b\"\x1b\n\x7f\xc2\x9b");
  EXPECT_EQ(shown, R"(a "b"\x1b\x0a\x7f\xc2\x9b)");
  EXPECT_EQ(ascii_text(shown), shown);
}

}  // namespace
}  // namespace zcube::command::doctor
