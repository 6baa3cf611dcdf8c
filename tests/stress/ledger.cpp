#include "ledger.hpp"

#include <algorithm>

namespace conformance {

uint64_t Ledger::new_id() {
  const std::lock_guard lock(mutex_);
  return ++last_id_;
}

void Ledger::ended(uint64_t id, uint32_t flags, zcube_status status, uint64_t series) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[id];
  entry.status = status;
  entry.flags = flags;
  entry.series = series;
}

void Ledger::arrived(const zcube_event& event, uint64_t data) {
  const std::lock_guard lock(mutex_);
  if (event.type == ZCUBE_EVENT_COMPLETION) {
    entries_[reinterpret_cast<uint64_t>(event.user)].completions.push_back(event.status);
  } else if (event.length != 0) {  // a message or a notification, but not an abort
    entries_[data].arrivals.push_back(++arrivals_);
  }
}

void Ledger::audit() const {
  const std::lock_guard lock(mutex_);
  std::map<uint64_t, uint64_t> latest_of_series;
  for (const auto& [id, entry] : entries_) {
    SCOPED_TRACE(testing::Message() << "flags " << entry.flags << ", " << zcube_status_name(entry.status));
    const bool notifies = (entry.flags & (ZCUBE_NOTIFY | ZCUBE_LAST)) != 0;
    // A last transfer may fail by an earlier one's error, and says so to the target.
    const bool uncertain =
        entry.status == ZCUBE_ERR_UNCONFIRMED || (entry.status != ZCUBE_OK && (entry.flags & ZCUBE_LAST) != 0);
    if (notifies && uncertain) {
      EXPECT_LE(entry.arrivals.size(), 1U);
    } else {
      EXPECT_EQ(entry.arrivals.size(), notifies && entry.status == ZCUBE_OK ? 1U : 0U);
    }
    EXPECT_EQ(entry.completions, std::vector((entry.flags & ZCUBE_REPORT_COMPLETION) != 0 ? 1 : 0, entry.status));
    if (entry.series == 0 || entry.arrivals.empty()) continue;
    EXPECT_LT(std::exchange(latest_of_series[entry.series], entry.arrivals.front()), entry.arrivals.front());
  }
}

size_t Ledger::count(zcube_status status) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(entries_, [&](const auto& entry) { return entry.second.status == status; });
}

}  // namespace conformance
