#include "transfer.hpp"

namespace zcube::python {

Transfer::~Transfer() {
  if (handle_ != nullptr && creator_.is_this_process()) zcube_release(handle_);
}

nb::tuple Transfer::wait(std::optional<double> seconds) const {
  creator_.require();
  zcube_result result{.struct_size = sizeof result};
  const zcube_status status =
      wait_interruptibly(seconds, [&](int timeout_ms) { return zcube_wait(handle_, timeout_ms, &result); });
  return nb::make_tuple(static_cast<int>(status), status == ZCUBE_OK ? nb::str("") : last_error(), result.bytes,
                        result.elapsed_ns, result.remote_quiet != 0, static_cast<int>(result.cause));
}

bool Transfer::done() const {
  creator_.require();
  return without_gil([&] { return zcube_done(handle_) != 0 ? ZCUBE_OK : ZCUBE_ERR_PENDING; }) == ZCUBE_OK;
}

void Transfer::cancel() const {
  creator_.require();
  check(without_gil([&] { return zcube_cancel(handle_); }));
}

}  // namespace zcube::python
