#pragma once

#include <zcube/zcube.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace zcube::detail {

// How something ended, in words for the user.
struct Outcome {
  zcube_status status = ZCUBE_OK;
  std::string message;

  bool ok() const { return status == ZCUBE_OK; }
};

// Thrown by set-up and argument checks. The C API turns it into a status.
class Error : public std::runtime_error {
 public:
  Error(zcube_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  zcube_status status() const { return status_; }

 private:
  zcube_status status_;
};

// For a limit of the host, it also says what to raise.
std::string errno_text(int number);
// Whether the `errno` says that the host has run out of something, and so may pass.
bool is_shortage(int number);
// "cannot ACTION: ...", with the status that suits the `errno`.
Error system_failure(const std::string& action, int number);
Error cannot_start_thread(int number);

// Short enough for a string that allocates nothing.
constexpr const char* kOutOfMemoryText = "out of memory";
// The exception's message, for the user.
const char* cause_of(const std::exception& error) noexcept;
// Call it while there is memory. In a library that was loaded at run time, a thread's first exception allocates its
// thread-local storage, and the loader ends the process if that fails.
void prepare_to_throw() noexcept;

// For a step that may be left out, such as the words of a report whose status must go out without them.
template <class Step>
void unless_out_of_memory(const Step& step) {
  try {
    step();
  } catch (const std::bad_alloc&) {
  }
}

// Text from a user or a peer, made safe for one line of a log: control bytes are escaped and long text is cut.
std::string printable(std::string_view text);
// The same, in quotes.
std::string quote(std::string_view text);

}  // namespace zcube::detail
