// One libFuzzer binary for all targets, so that the library is linked once.
//
//   ZCUBE_FUZZ_TARGET  the target to run; without it, the names are printed
//   ZCUBE_FUZZ_SEEDS   a folder to write that target's seeds into first
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>

#include "fuzzer.hpp"

namespace zcube::fuzz {
namespace {

constexpr std::string_view kSeparator = "|~|";
constexpr size_t kMostSteps = 200;

struct Entry {
  bool (*feed)(std::string_view);
  Inputs (*seeds)();
};

std::map<std::string, Entry>& all_fuzzers() {
  static std::map<std::string, Entry> fuzzers;
  return fuzzers;
}

Entry chosen_fuzzer{};

void write_seeds(const std::string& folder) {
  size_t number = 0;
  for (const std::string& seed : chosen_fuzzer.seeds()) {
    const std::string path = folder + "/seed-" + std::to_string(++number);
    expect((std::ofstream(path) << seed << std::flush).good(), "the seeds' folder can be written");
    expect(chosen_fuzzer.feed(seed), (path + " is valid").c_str());
  }
}

}  // namespace

Fuzzer::Fuzzer(const char* name, bool (*feed)(std::string_view), Inputs (*seeds)()) {
  all_fuzzers()[name] = {feed, seeds};
}

void expect(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "fuzz: it is not true that %s\n", claim);
  std::abort();
}

void expect_fit_message(const Error& error) {
  const std::string_view message = error.what();
  expect(!message.empty() && std::ranges::none_of(message, [](unsigned char letter) { return letter < ' '; }),
         "an error's message is one line");
}

std::string as_file(std::string_view bytes) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  expect(fchmod(file, 0600) == 0 && ftruncate(file, 0) == 0 &&
             pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
         "the input can be stored");
  return "/proc/self/fd/" + std::to_string(file);
}

std::string as_utf16(std::string_view ascii) {
  std::string bytes = "\xff\xfe";
  for (const char letter : ascii) bytes += {letter, '\0'};
  return bytes;
}

std::vector<Step> steps_of(std::string_view script) {
  std::vector<Step> steps;
  while (!script.empty() && steps.size() < kMostSteps) {
    const std::string_view step = script.substr(0, script.find(kSeparator));
    script.remove_prefix(std::min(script.size(), step.size() + kSeparator.size()));
    if (step.size() < 2) continue;
    steps.push_back({static_cast<uint8_t>(step[0]), static_cast<uint8_t>(step[1]), std::string(step.substr(2))});
  }
  return steps;
}

std::string script(const std::vector<Step>& steps) {
  std::string text;
  for (const Step& step : steps) text.append(raw(step.verb, step.number)).append(step.bytes).append(kSeparator);
  return text;
}

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("ZCUBE_FUZZ_TARGET");
  if (name == nullptr) {
    for (const auto& [known, entry] : all_fuzzers()) std::puts(known.c_str());
    std::exit(0);
  }
  if (!all_fuzzers().contains(name)) {
    std::fprintf(stderr, "fuzz: there is no target %s\n", name);
    std::exit(2);
  }
  chosen_fuzzer = all_fuzzers()[name];
  if (const char* folder = std::getenv("ZCUBE_FUZZ_SEEDS")) write_seeds(folder);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen_fuzzer.feed({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace zcube::fuzz
