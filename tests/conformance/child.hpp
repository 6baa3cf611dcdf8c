// An engine in a process of its own, which a test can stop or kill.
#pragma once

#include <sys/types.h>

#include <string>

#include "support.hpp"

namespace conformance {

constexpr const char* kChildFlag = "--child";

// The child's main function: it serves the commands that arrive on its standard input.
int child_main(const std::string& memory_size);

class Child {
 public:
  // The child opens end B and registers `memory_size` patterned bytes.
  explicit Child(size_t memory_size = MiB);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  const std::string& address() const { return address_; }
  pid_t pid() const { return pid_; }
  uint64_t memory() const { return memory_; }
  // A live tag of the child's. Its first use needs the child's answer, so it holds a transfer to a stopped child
  // back even where the NIC would serve it.
  zcube_tag tag() const { return tag_; }

  // Greets the node with a message, and returns once writes to `target` are flowing.
  void start_streaming(const Node& node, Bytes target, zcube_tag tag);
  // Waits for the stream's first failure.
  zcube_status stream_status();
  zcube_status write_once(const Node& node, Bytes target);

  struct Outcome {
    zcube_status status;
    std::string message;
  };
  // Registers more than its memlock limit allows, without the capability that lifts the limit.
  Outcome register_above_memlock_limit();

  void stop() const;
  void resume() const;
  void kill();

 private:
  zcube_status command(const std::string& verb, const Node& node, Bytes target, zcube_tag tag);
  std::string answer() const;

  pid_t pid_ = 0;
  int socket_ = -1;
  std::string address_;
  uint64_t memory_ = 0;
  zcube_tag tag_ = 0;
};

}  // namespace conformance
