// Caches, their descriptions, and transfers of their blocks.
#include "support.hpp"

namespace conformance {
namespace {

using CacheHandle = std::unique_ptr<zcube_cache, decltype(&zcube_cache_destroy)>;

// Its layers lie side by side in one region, so a block past one would be the next one's first.
struct TestCache {
  static constexpr uint64_t kBlocks = 4;

  TestCache(Node& node, size_t layer_count, uint64_t its_block_bytes, bool zeroed)
      : block_bytes(its_block_bytes), memory(node.patterned(layer_count * kBlocks * block_bytes)) {
    if (zeroed) std::ranges::fill(memory, 0);
    std::vector<zcube_cache_layer> layers(layer_count);
    for (size_t i = 0; i < layer_count; ++i) layers[i] = {at(block(i, 0)), kBlocks, block_bytes};
    zcube_cache* made = nullptr;
    require(zcube_cache_create(node.engine(), layers.data(), layers.size(), &made));
    handle.reset(made);
  }
  Bytes block(size_t layer, size_t id) const {
    return memory.subspan((layer * kBlocks + id) * block_bytes, block_bytes);
  }
  std::string description() const { return zcube_cache_description(handle.get()); }

  uint64_t block_bytes;
  Bytes memory;
  CacheHandle handle{nullptr, zcube_cache_destroy};
};

struct Caches : Pair {
  zcube_status move(const TestCache& from, uint64_t local_id, uint64_t remote_id, zcube_blocks blocks = {},
                    decltype(&zcube_write_blocks) call = zcube_write_blocks) {
    blocks.local_blocks = &local_id;
    blocks.remote_blocks = &remote_id;
    blocks.block_count = 1;
    blocks.struct_size = sizeof blocks;
    zcube_transfer* transfer = nullptr;
    const zcube_status status = call(a.engine(), peer, from.handle.get(), &blocks, &options, &transfer);
    return status == ZCUBE_OK ? Transfer(transfer).wait() : status;
  }

  TestCache local{a, 3, KiB, false}, remote{b, 3, KiB, true};
  zcube_peer peer = a.connect(remote.description());
  zcube_options options = sized<zcube_options>();
};

TEST_F(Caches, MoveWholeBlocksOfEveryLayer) {
  ASSERT_OK(move(local, 3, 1));
  ASSERT_OK(move(local, 0, 1, {}, zcube_read_blocks));
  for (size_t layer = 0; layer < 3; ++layer) {
    EXPECT_TRUE(same(remote.block(layer, 1), local.block(layer, 3)));
    EXPECT_TRUE(same(local.block(layer, 0), local.block(layer, 3)));
    EXPECT_TRUE(is_zero(remote.block(layer, 0)) && is_zero(remote.block(layer, 2)));
  }
}

TEST_F(Caches, MoveOneRanksPartOfOneStagesLayers) {
  const TestCache rank(a, 1, KiB / 2, false);
  EXPECT_ERROR(move(rank, 0, 0), ZCUBE_ERR_INVALID_ARGUMENT, "has 1 layers and the remote one has 3");
  EXPECT_ERROR(move(rank, 0, 0, {.layer_count = 1}), ZCUBE_ERR_INVALID_ARGUMENT, "512 bytes here and 1024");
  ASSERT_OK(move(rank, 2, 3,
                 {.remote_layer = 2,
                  .layer_count = 1,
                  .length = 256,
                  .remote_offset = 256,
                  .repeat = 2,
                  .local_step = 256,
                  .remote_step = 512}));
  for (const size_t row : {0, 1}) {
    EXPECT_TRUE(is_zero(remote.block(2, 3).subspan(row * 512, 256)));
    EXPECT_TRUE(same(remote.block(2, 3).subspan(row * 512 + 256, 256), rank.block(0, 2).subspan(row * 256, 256)));
  }
}

TEST_F(Caches, RefuseWhatLiesOutsideEitherAndFailTheRequest) {
  const Request request = b.open_request(1);
  options.tag = request.tag;
  constexpr zcube_status kBad = ZCUBE_ERR_INVALID_ARGUMENT;
  EXPECT_ERROR(move(local, 0, 4, {.layer_count = 1}), kBad, "block 4 is past the end of layer 0 of the remote cache");
  EXPECT_ERROR(move(local, 4, 0, {.layer_count = 1}, zcube_read_blocks), kBad, "layer 0 of the local cache");
  EXPECT_ERROR(move(local, 0, UINT64_MAX), kBad, "past the end");
  EXPECT_ERROR(move(local, 0, 0, {.remote_layer = 1, .layer_count = 3}), kBad, "end of the remote cache");
  EXPECT_ERROR(move(local, 0, 0, {.local_layer = SIZE_MAX, .layer_count = 2}), kBad, "end of the local cache");
  EXPECT_ERROR(move(local, 0, 0, {.local_layer = 1}), kBad, "layer_count");
  EXPECT_ERROR(move(local, 0, 0, {.remote_offset = 1}), kBad, "length");
  EXPECT_ERROR(move(local, 0, 0, {.length = KiB, .remote_offset = 1}), kBad, "end of a block");
  EXPECT_ERROR(move(local, 0, 0, {.length = 2, .remote_offset = UINT64_MAX}), kBad, "end of a block");
  EXPECT_ERROR(move(local, 0, 0, {.length = 1, .repeat = 3, .local_step = uint64_t{1} << 63}), kBad, "end of a block");
  EXPECT_STATUS(a.write(peer, {}, {.flags = ZCUBE_LAST, .tag = request.tag}).wait(), kBad);
  EXPECT_STATUS(request.wait(), kBad);
  EXPECT_TRUE(is_zero(remote.memory));

  peer = to_b;
  EXPECT_ERROR(move(local, 0, 0), kBad, "has no cache");
}

TEST_F(Caches, RefuseLayersThatNoMemoryCanHave) {
  zcube_cache* cache = nullptr;
  const auto create = [&](zcube_cache_layer layer, size_t count = 1) {
    return zcube_cache_create(a.engine(), std::vector(count, layer).data(), count, &cache);
  };
  EXPECT_ERROR(create({4096, 1, 8}, 0), ZCUBE_ERR_INVALID_ARGUMENT, "at least one");
  EXPECT_ERROR(create({4096, 1, 8}, 65'537), ZCUBE_ERR_LIMIT, "65536");
  EXPECT_ERROR(create({4096, 0, 8}), ZCUBE_ERR_INVALID_ARGUMENT, "above 0");
  EXPECT_ERROR(create({4096, 1, 0}), ZCUBE_ERR_INVALID_ARGUMENT, "above 0");
  EXPECT_ERROR(create({4096, 2, 8, 4}), ZCUBE_ERR_INVALID_ARGUMENT, "overlap");
  EXPECT_ERROR(create({4096, uint64_t{1} << 61, 8}), ZCUBE_ERR_INVALID_ARGUMENT, "wraps");
  ASSERT_OK(create({4096, 1, 8}, 65'536));
  EXPECT_OK(zcube_connect(b.engine(), zcube_cache_description(CacheHandle(cache, zcube_cache_destroy).get()), &peer));
}

TEST_F(Caches, TakeADescriptionOnlyWhole) {
  const std::string text = remote.description();
  const auto connect = [&](const std::string& changed) { return zcube_connect(a.engine(), changed.c_str(), &peer); };
  for (size_t at = text.rfind('~') + 1; at + 1 < text.size(); ++at) {
    std::string changed = text;
    changed[at] = text[at] == 'A' ? 'B' : 'A';
    EXPECT_ERROR(connect(changed), ZCUBE_ERR_INVALID_ARGUMENT, "cut short or changed");
    EXPECT_ERROR(connect(text.substr(0, at)), ZCUBE_ERR_INVALID_ARGUMENT, "cut short or changed");
  }
  EXPECT_ERROR(connect('"' + text + '"'), ZCUBE_ERR_INVALID_ARGUMENT, "whole and alone");
  ASSERT_OK(connect(" " + text + "\r\n"));
  EXPECT_OK(move(local, 0, 0));
}

TEST_F(Caches, OfARestartedPeerAreVoid) {
  b.close();
  const Node successor(End::kB, {{"listen", b.host_port()}});
  peer = a.connect(remote.description());
  EXPECT_STATUS(move(local, 0, 0), ZCUBE_ERR_PEER_RESTARTED);
}

}  // namespace
}  // namespace conformance
