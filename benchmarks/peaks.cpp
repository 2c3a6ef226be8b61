// Prints the best rates of this machine on the given number of threads: float32 multiply-adds per second in registers,
// and bytes read and written per second in a copy of 4 MB.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <thread>
#include <vector>

namespace {

#ifdef __AVX512F__
constexpr int lanes = 16;
#elif defined(__AVX__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif
using Vector = float __attribute__((vector_size(4 * lanes)));

constexpr int chains = 12;
constexpr int rounds = 200'000;
constexpr int copied_bytes = 4 << 20;

std::atomic<float> sink{0.5};

void multiply_and_add() {
  const Vector factor = Vector{} + sink.load();
  std::array<Vector, chains> totals;
  for (Vector& total : totals) total = Vector{} + sink.load();
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& total : totals) total = total * factor + factor;
  }
  sink = std::min(0.5F, std::accumulate(totals.begin(), totals.end(), Vector{})[0]);
}

// The threads work at the same time; each counts with its own best round.
template <class Work>
double runs_per_second(int threads, const Work& work) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(600);
  std::vector<double> rates(threads);
  std::vector<std::thread> running;
  for (int thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      for (Clock::time_point start = Clock::now(); start < end; start = Clock::now()) {
        work(thread);
        rates[thread] = std::max(rates[thread], 1 / std::chrono::duration<double>(Clock::now() - start).count());
      }
    });
  }
  for (std::thread& thread : running) thread.join();
  return std::accumulate(rates.begin(), rates.end(), 0.0);
}

}  // namespace

int main(int count, char** arguments) {
  const int threads = count > 1 ? std::max(std::atoi(arguments[1]), 1) : 1;
  const std::size_t share = copied_bytes / threads;
  const std::vector<char> source(copied_bytes, 1);
  std::vector<char> target(copied_bytes);
  const auto copy = [&](int thread) { std::memcpy(&target[thread * share], &source[thread * share], share); };
  std::printf("%g %g\n", runs_per_second(threads, [](int) { multiply_and_add(); }) * rounds * chains * lanes,
              runs_per_second(threads, copy) * 2 * static_cast<double>(share));
}
