#include "wire/verbs/gid_table.hpp"

#include <absl/strings/str_cat.h>

#include "base/error.hpp"

namespace zcube::detail {
namespace {

// libibverbs refuses a buffer whose size does not fit 16 bits.
constexpr size_t kMostGidsAtOnce = UINT16_MAX / sizeof(ibv_gid_entry);

void check_gid_query(ibv_context* context, int error) {
  if (error == 0) return;
  throw Error(ZCUBE_ERR_NO_DEVICE,
              absl::StrCat("cannot read the GID table of ", ibv_get_device_name(context->device), ": ",
                           errno_text(error), "; see `ibv_devinfo -v` and the kernel's log"));
}

std::vector<ibv_gid_entry> read_gids_singly(ibv_context* context) {
  ibv_device_attr device{};
  check_gid_query(context, ibv_query_device(context, &device));
  std::vector<ibv_gid_entry> table;
  for (int number = 1; number <= device.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    check_gid_query(context, ibv_query_port(context, number, &port));
    for (int index = 0; index < port.gid_tbl_len; ++index) {
      ibv_gid_entry entry{};
      const int error = ibv_query_gid_ex(context, number, index, &entry, 0);
      if (error == ENODATA || error == ENODEV) continue;
      check_gid_query(context, error);
      table.push_back(entry);
    }
  }
  return table;
}

}  // namespace

std::vector<ibv_gid_entry> read_gid_table(ibv_context* context) {
  std::vector<ibv_gid_entry> table(kMostGidsAtOnce);
  const ssize_t count = ibv_query_gid_table(context, table.data(), table.size(), 0);
  // EINVAL: more entries are in use than fit. ENODEV: on an old kernel, where libibverbs looks netdevs up by name,
  // one of them is in another namespace.
  if (count == -EINVAL || count == -ENODEV) return read_gids_singly(context);
  if (count < 0) check_gid_query(context, static_cast<int>(-count));
  table.resize(count);
  return table;
}

}  // namespace zcube::detail
