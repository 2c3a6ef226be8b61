#include "core/placement.h"

namespace rp {

#ifdef __linux__
int present_cpu() { return sched_getcpu(); }

void Detour::begin(pthread_t thread, int cpu) {
  State expected = State::Off;
  if (cpu < 0 || cpu >= CPU_SETSIZE || !state_.compare_exchange_strong(expected, State::Changing)) return;
  bool barred = false;
  if (pthread_getaffinity_np(thread, sizeof allowed_, &allowed_) == 0) {
    cpu_set_t others = allowed_;
    CPU_CLR(cpu, &others);
    barred = CPU_COUNT(&others) > 0 && pthread_setaffinity_np(thread, sizeof others, &others) == 0;
  }
  state_ = barred ? State::On : State::Off;
}

void Detour::end() {
  if (state_ != State::On) return;
  sched_setaffinity(0, sizeof allowed_, &allowed_);
  state_ = State::Off;
}
#else
int present_cpu() { return -1; }
void Detour::begin(pthread_t /*thread*/, int /*cpu*/) {}
void Detour::end() {}
#endif

}  // namespace rp
