#include "device.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#include "fusile/backend/cpu/machine.hpp"

namespace fusile::cuda::detail {

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  struct Shared {
    const std::function<void(std::size_t)>& work;
    std::atomic<bool> failed = false;
    std::exception_ptr error;
  } shared{work};
  const auto job = [](void* context, std::size_t index) {
    Shared& all = *static_cast<Shared*>(context);
    try {
      if (!all.failed) all.work(index);
    } catch (...) {
      if (!all.failed.exchange(true)) all.error = std::current_exception();
    }
  };
  const int threads = std::min(cpu::detect_machine().threads, static_cast<int>(count));
  cpu::make_thread_pool(std::max(threads, 1))->run(count, job, &shared);
  if (shared.failed) std::rethrow_exception(shared.error);
}

std::string first_error(std::string_view log) {
  const std::size_t found = log.find("error");
  if (found != std::string_view::npos) log.remove_prefix(log.rfind('\n', found) + 1);
  return fusile::detail::printable(log.substr(0, log.find('\n')));
}

}  // namespace fusile::cuda::detail
