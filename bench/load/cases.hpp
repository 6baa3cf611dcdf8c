// Each case prints its figures. main.cpp says what its number means.
#pragma once

#include <cstddef>

namespace bench {

void first_write(size_t timeout_ms);
void burst(size_t transfers);
void overload(size_t timeout_ms);
void small_behind_large(size_t large_writes);
void message_beside_bulk(size_t messages);
void storm(size_t peers);

void grow_fences(size_t count);
void grow_cancels(size_t count);
void grow_regions(size_t count);
void grow_tags(size_t count);
void grow_lasts(size_t count);
void grow_pending(size_t count);

void stall_by_ending(size_t pending);
void stall_by_segments(size_t segments);
void stall_by_port(size_t peers);

}  // namespace bench
