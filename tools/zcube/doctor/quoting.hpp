// Keeps names, which may hold any byte, from being taken for anything else.
#pragma once

#include <string>
#include <string_view>

namespace zcube::command::doctor {

// For a terminal: every byte but printable ASCII becomes \xNN. Applying it twice changes nothing more.
std::string ascii_text(std::string_view text);
// One word of a command to paste, in printable ASCII, and quoted only where a shell needs it.
std::string shell_word(std::string_view text);
// The start of a command. Without "dev", ip takes a name such as "a" or "up" for one of its keywords.
std::string ip_link_set(std::string_view netdev);

}  // namespace zcube::command::doctor
