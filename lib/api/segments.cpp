#include "api/segments.hpp"

#include <absl/strings/str_cat.h>

#include "api/boundary.hpp"
#include "base/limits.hpp"

namespace zcube::detail {
namespace {

class SegmentList {
 public:
  SegmentList(Transfer& transfer, size_t count) : transfer_(transfer) { transfer.segments.reserve(count); }

  // False if a range wraps.
  bool add(const zcube_segment& segment) {
    if (segment.length == 0) return true;
    if (std::max(segment.local, segment.remote) > UINT64_MAX - segment.length) return false;
    if (segment.length > kMaxTransferBytes - bytes_) {
      throw Error(ZCUBE_ERR_LIMIT, absl::StrCat("a transfer has ", kMaxTransferBytes, " bytes at most"));
    }
    if (segment.local == local_end_ && segment.remote == remote_end_ && bytes_ != 0) {
      transfer_.segments.back().length += segment.length;
    } else {
      transfer_.segments.push_back(segment);
    }
    bytes_ += segment.length;
    local_end_ = segment.local + segment.length;
    remote_end_ = segment.remote + segment.length;
    return true;
  }
  void finish() { transfer_.bytes = bytes_; }

 private:
  Transfer& transfer_;
  uint64_t bytes_ = 0;
  uint64_t local_end_ = 0;
  uint64_t remote_end_ = 0;
};

// False if base + block * stride + repeat * step wraps.
bool locate(uint64_t base, uint64_t block, uint64_t stride, uint64_t repeat, uint64_t step, uint64_t& address) {
  uint64_t to_block = 0, within = 0;
  return !__builtin_mul_overflow(block, stride, &to_block) && !__builtin_mul_overflow(repeat, step, &within) &&
         !__builtin_add_overflow(base, to_block, &address) && !__builtin_add_overflow(address, within, &address);
}

size_t count_segments(const zcube_pages& pages) {
  check_segment_count(std::max(pages.layer_count, pages.block_count));
  size_t count = 0;
  for (const zcube_layer& layer : std::span(pages.layers, pages.layer_count)) {
    count += std::clamp<uint64_t>(layer.repeat, 1, kMaxSegments + 1) * pages.block_count;
    check_segment_count(count);
  }
  return count;
}

}  // namespace

void check_segment_count(size_t count) {
  if (count > kMaxSegments)
    throw Error(ZCUBE_ERR_LIMIT, absl::StrCat("a transfer has ", kMaxSegments, " segments at most: split it"));
}

void copy_segments(Transfer& transfer, const zcube_segment* segments, size_t count) {
  need_array(segments, count, "segments");
  check_segment_count(count);
  SegmentList list(transfer, count);
  for (size_t i = 0; i < count; ++i) {
    if (!list.add(segments[i])) reject(absl::StrCat("segment ", i, " wraps around the address space"));
  }
  list.finish();
}

void expand_pages(Transfer& transfer, const zcube_pages& pages) {
  need_array(pages.layers, pages.layer_count, "pages->layers");
  need_array(pages.local_blocks, pages.block_count, "pages->local_blocks");
  need_array(pages.remote_blocks, pages.block_count, "pages->remote_blocks");
  SegmentList list(transfer, count_segments(pages));
  for (size_t number = 0; number < pages.layer_count; ++number) {
    const zcube_layer& layer = pages.layers[number];
    for (size_t block = 0; block < pages.block_count; ++block) {
      for (uint64_t repeat = 0; repeat < std::max<uint64_t>(layer.repeat, 1); ++repeat) {
        zcube_segment segment{.length = layer.length};
        if (!locate(layer.local_base, pages.local_blocks[block], layer.local_stride, repeat, layer.local_step,
                    segment.local) ||
            !locate(layer.remote_base, pages.remote_blocks[block], layer.remote_stride, repeat, layer.remote_step,
                    segment.remote) ||
            !list.add(segment)) {
          reject(absl::StrCat("entry ", block, " of the block lists wraps around the address space in layer ", number));
        }
      }
    }
  }
  list.finish();
}

}  // namespace zcube::detail
