#include "cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>

#include "fusile/support/arithmetic.hpp"

namespace fusile::cpu::detail {
namespace {

/// No limit is spelt `max` in version 2 of cgroups, and -1 in version 1.
std::int64_t cores_of_group(const std::string& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? fusile::detail::ceil_div(quota, period) : INT_MAX;
}

int schedulable_cores() {
#ifdef CPU_COUNT
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)));
}

}  // namespace

std::optional<int> quota_in_cores(const std::string& root) {
  std::int64_t cores = INT_MAX;
  // Each group above the process's own limits it too. A container mounts its own group at the top.
  const auto climb = [&](const std::string& mount, std::string group) {
    const std::string top = root + "/sys/fs/cgroup" + mount;
    for (;; group.resize(group.rfind('/'))) {
      cores = std::min(cores, cores_of_group(top + group));
      if (!group.starts_with('/')) return;
    }
  };
  std::string unified;
  std::string of_cpu;
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(memberships, id, ':') &&
                                           std::getline(memberships, controllers, ':') &&
                                           std::getline(memberships, group);) {
    if (controllers.empty()) unified = group;
    if ((',' + controllers + ',').find(",cpu,") != std::string::npos) of_cpu = group;
  }
  climb("", unified);
  for (const char* mount : {"/cpu", "/cpu,cpuacct"}) climb(mount, of_cpu);
  return cores < INT_MAX ? std::optional(static_cast<int>(cores)) : std::nullopt;
}

int usable_cores() { return std::min(schedulable_cores(), quota_in_cores().value_or(INT_MAX)); }

}  // namespace fusile::cpu::detail
