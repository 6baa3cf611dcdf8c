// How an engine bears faults at first contact, overload, crowds and growth. It runs in tools/netlab.
#include <charconv>
#include <cstdio>

#include "cases.hpp"
#include "setup.hpp"

namespace bench {
namespace {

struct Case {
  const char* name;
  void (*run)(size_t);
  size_t number;
  const char* what;
};

constexpr Case kCases[] = {
    {"first-write", first_write, 3000, "a new peer's first write under each single fault, with a timeout of N ms"},
    {"burst", burst, 40, "N writes at once, with time for all and for 70% of them"},
    {"overload", overload, 1000, "1.5 times the link's capacity, for ten timeouts of N ms"},
    {"small", small_behind_large, 1000, "a 4 KiB write behind N large ones"},
    {"message", message_beside_bulk, 200, "N messages to an idle peer, beside one huge write"},
    {"storm", storm, 1000, "N peers meet one engine, 25 at a time and all at once"},
    {"fences", grow_fences, 3000, "fencing N and 10 N tags, each with a pending write"},
    {"cancels", grow_cancels, 3000, "cancelling N and 10 N tags, each with a pending write"},
    {"regions", grow_regions, 1000, "N and 10 N regions at either end, each with a write"},
    {"tags", grow_tags, 3000, "N and 10 N requests at once"},
    {"lasts", grow_lasts, 3000, "N and 10 N ZCUBE_LASTs on one tag"},
    {"pending", grow_pending, 30'000, "N and 10 N pending writes"},
    {"stall-ending", stall_by_ending, 1'000'000, "another peer's stall while N pending writes end at once"},
    {"stall-segments", stall_by_segments, 10'000'000, "the same during a write of N segments over 2,000 regions"},
    {"stall-port", stall_by_port, 1000, "the same while a port goes down and returns, with N peers"},
};

std::optional<Case> parse(std::string_view word) {
  const std::string_view name = word.substr(0, word.find('='));
  const Case* known = std::ranges::find(kCases, name, &Case::name);
  if (known == std::end(kCases)) return std::nullopt;
  Case chosen = *known;
  if (name == word) return chosen;
  const auto [end, error] = std::from_chars(word.data() + name.size() + 1, word.data() + word.size(), chosen.number);
  if (error != std::errc() || *end != '\0' || chosen.number == 0) return std::nullopt;
  return chosen;
}

void print_usage(FILE* out) {
  std::fputs("usage: tools/netlab load_bench [CASE[=N]...]    with no case, all\n", out);
  for (const Case& each : kCases) std::fprintf(out, "  %-15s N=%-9zu %s\n", each.name, each.number, each.what);
}

void run(const Case& chosen) {
  std::printf("%s=%zu: %s\n", chosen.name, chosen.number, chosen.what);
  lab::labctl("reset");
  in_child([&] {
    chosen.run(chosen.number);
    return true;
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  using namespace bench;
  std::vector<Case> cases;
  for (const std::string_view word : std::span(argv + 1, argc - 1)) {
    const std::optional<Case> chosen = parse(word);
    if (!chosen) {
      print_usage(word == "--help" ? stdout : stderr);
      return word == "--help" ? 0 : 2;
    }
    cases.push_back(*chosen);
  }
  if (cases.empty()) cases.assign(std::begin(kCases), std::end(kCases));
  if (lab::this_lab().nics <= kFar) throw std::runtime_error("the lab needs four NICs or more");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // a forked child must inherit no unwritten line
  raise_file_limit();
  for (const Case& chosen : cases) run(chosen);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "load_bench: %s\n", error.what());
  return 1;
}
