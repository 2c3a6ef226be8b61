// Keeps a worker off the CPU of the thread that it is to help. Some systems wake it there, and leave the two to take
// turns for a second while another CPU stands idle.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>

namespace rp {

// Negative if the system does not say.
int present_cpu();

// Bars one thread from one CPU, only until it has started to run on another.
class Detour {
 public:
  void begin(pthread_t thread, int cpu);
  // Called by that thread.
  void end();

 private:
  enum class State { Off, Changing, On };
  std::atomic<State> state_;
#ifdef __linux__
  cpu_set_t allowed_;
#endif
};

}  // namespace rp
