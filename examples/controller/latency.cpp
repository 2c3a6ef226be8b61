// Times each of many calls of the exported policy, in a closed loop.
#include <reprise/program.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

int main(int count, char** arguments) {
  if (count != 2) return std::fputs("usage: latency PROGRAM\n", stderr), 2;
  const rp::Program program = rp::Program::load(arguments[1]);
  rp::Program::Workspace workspace(program);

  std::array<float, 12> state{1};
  std::array<float, 4> action{};
  std::array<float, 4 * 12> jacobian{};
  bool saturated = false;
  std::vector<double> times(200'000);
  for (std::size_t step = 0; step < times.size(); ++step) {
    const auto start = std::chrono::steady_clock::now();
    if (!workspace.run({state.data()}, {action.data(), jacobian.data(), &saturated})) {
      return std::fprintf(stderr, "%s\n", workspace.failure()), 1;
    }
    times[step] = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    state[step % state.size()] = 1 + action[step % action.size()];
  }
  std::ranges::sort(times);
  std::printf("median %.2f us, 99.9th percentile %.2f us\n", times[times.size() / 2], times[times.size() * 999 / 1000]);
}
