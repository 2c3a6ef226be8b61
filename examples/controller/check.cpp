// Holds an exported program to Python's numbers on two threads, and counts what its calls allocate.
#include <reprise/reprise.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <span>
#include <vector>

namespace {

thread_local long allocations = 0;

}  // namespace

// glibc lets a program replace its allocator, and `new` goes through that.
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(std::size_t count, std::size_t size) noexcept { return ++allocations, __libc_calloc(count, size); }
void* realloc(void* block, std::size_t size) noexcept { return ++allocations, __libc_realloc(block, size); }
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return ++allocations, __libc_memalign(alignment, size);
}
int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
  *block = aligned_alloc(alignment, size);
  return *block == nullptr ? ENOMEM : 0;
}
}

namespace {

bool is_close(std::span<const float> found, const rp::Tensor& expected) {
  const rp::Tensor values = rp::Tensor::from_bytes(found.data(), expected.shape(), expected.dtype());
  return rp::max(rp::abs(values - expected)).item<double>() < 1e-6;
}

bool passes_states(const rp::Program& program, const rp::Tree& cases) {
  rp::Program::Workspace workspace(program);
  const bool counter_works = allocations > 0;
  long in_calls = 0;
  std::size_t right = 0;
  std::size_t saturations = 0;
  for (const rp::Tree& expected : cases.children()) {
    const std::vector<float> state = expected["state"].tensor().to_vector<float>();
    std::array<float, 4> action{};
    std::array<float, 4 * 12> jacobian{};
    bool saturated = false;

    const long before = allocations;
    const bool ran = workspace.run({state.data()}, {action.data(), jacobian.data(), &saturated});
    in_calls += allocations - before;

    saturations += saturated;
    right += ran && is_close(action, expected.get("result/action")) &&
             is_close(jacobian, expected.get("result/jacobian")) &&
             saturated == expected.get("result/saturated").tensor().item<bool>();
  }
  const std::size_t count = cases.children().size();
  std::printf("%zu of %zu calls right, %zu saturated, %ld allocations\n", right, count, saturations, in_calls);
  return counter_works && in_calls == 0 && right == count && saturations > 0 && saturations < count;
}

bool passes_batches(const rp::Program& program, const rp::Tree& cases) {
  rp::Program::Workspace workspace(program);
  std::vector<float> result(static_cast<std::size_t>(program.outputs()[0].bytes()) / sizeof(float));
  const bool counter_works = allocations > 0;
  long in_calls = 0;
  std::size_t right = 0;
  for (const rp::Tree& pair : cases.children()) {
    const std::vector<float> batch = pair[0].tensor().to_vector<float>();
    const std::int64_t length = pair[0].tensor().shape()[0];

    const long before = allocations;
    const bool ran = workspace.run({length}, {batch.data()}, {result.data()});
    in_calls += allocations - before;

    right += ran && workspace.output_shapes()[0] == pair[1].tensor().shape() && is_close(result, pair[1]);
  }
  std::printf("%zu of %zu batches right, %ld allocations\n", right, cases.children().size(), in_calls);
  return counter_works && in_calls == 0 && right == cases.children().size();
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return std::fputs("usage: check PROGRAM EXPECTED\n", stderr), 2;
  const rp::Program program = rp::Program::load(arguments[1]);
  const rp::Tree cases = rp::load(arguments[2]);
  const auto passes = program.axes().empty() ? passes_states : passes_batches;
  auto other = std::async(std::launch::async, [&] { return passes(program, cases); });
  return passes(program, cases) && other.get() ? EXIT_SUCCESS : EXIT_FAILURE;
}
