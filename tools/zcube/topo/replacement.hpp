// Replaces a file whole or not at all.
#pragma once

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <string>

namespace zcube::command::topo {

// Call `write`, `swap_in` and `keep`, in that order. Short of the last, the destructor brings the old file back.
class Replacement {
 public:
  // `name` is for messages, and `target` is no symbolic link.
  Replacement(std::string name, const std::filesystem::path& target);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  // To a temporary file beside the target, with the old file's owner and permissions.
  void write(const std::function<void(FILE*)>& content);
  void swap_in();
  void keep() { undo_ = Undo::kNothing; }

 private:
  enum class Undo { kNothing, kSwapBack, kRemove };

  void require(bool succeeded, const char* verb = "write") const;

  std::string name_, target_, temporary_;
  std::atomic<const char*>* listed_ = nullptr;  // for removal on a signal, once the temporary file exists
  bool existed_ = false;
  Undo undo_ = Undo::kNothing;
};

}  // namespace zcube::command::topo
