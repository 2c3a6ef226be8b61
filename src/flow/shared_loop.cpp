#include "flow/shared_loop.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/float_state.h"
#include "core/stages.h"
#include "core/thread_pool.h"
#include "flow/compiled_flow.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "reprise/threads.h"
#include "schedule/backup.h"
#include "tensor/layout.h"

namespace rp::flow {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t most_counted = std::int64_t{1} << 61;
constexpr std::int64_t trips_in_vectors = 16;
constexpr std::int64_t tasks_per_thread = 4;
constexpr int most_setbacks = 10;
constexpr double least_speed_up = 1.1;
// In nanoseconds.
constexpr std::int64_t run_before_compiling = 1'000'000;
constexpr double time_of_round = 2e6;
constexpr double least_time_of_task = 10e3;
constexpr double most_time_of_task = 50e6;
constexpr std::chrono::seconds longest_task{1};  // Signals wait for it.

double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

template <class T = std::int64_t>
T& at(std::byte* frame, std::int64_t offset) {
  return *reinterpret_cast<T*>(frame + offset);
}

// It runs the trips up to its last input, and then leaves by its last block with the tallies.
Flow flow_of_trips(const CompiledFlow& whole, const IndependentLoop& loop) {
  const Flow& original = whole.flow();
  Flow flow{original.scalars, original.arrays, loop.inputs, std::vector<Block>(original.blocks.size(), {{}, Exit()})};
  whole.control()[loop.head].members.each([&](std::size_t block) { flow.blocks[block] = original.blocks[block]; });
  flow.blocks[0].end = Jump{loop.head};
  const auto new_scalar = [&](DType dtype) {
    flow.scalars.push_back({dtype});
    return static_cast<ScalarId>(flow.scalars.size() - 1);
  };
  const auto [end, goes_on] = std::pair(new_scalar(DType::Int64), new_scalar(DType::Bool));
  flow.entry.emplace_back(end);
  const auto done = static_cast<BlockId>(flow.blocks.size());
  flow.blocks.push_back({{}, Exit{{loop.tallies.begin(), loop.tallies.end()}}});
  std::vector<Instruction>& head = flow[loop.head].instructions;
  head.insert(head.begin(),
              {{Compute{Kernel::Less, false, goes_on, {loop.counter, end, ScalarId::None}}}, {Check{goes_on}, done}});
  return flow;
}

class TaskHost final : public Host {
 public:
  TaskHost(const CompiledFlow& trips, SpareWorkspaces& spare, Clock::time_point deadline)
      : trips_(trips),
        spare_(spare),
        deadline_(deadline),
        memory_(trips.slots().size() + 1),
        workspace(reserve(memory_.back(), trips.workspace_bytes())) {
    for (std::size_t slot = 0; slot < trips.slots().size(); ++slot) trips.state(workspace, slot) = {};
  }
  TaskHost(const TaskHost&) = delete;
  TaskHost& operator=(const TaskHost&) = delete;
  ~TaskHost() {
    for (std::unique_ptr<Workspace>& each : memory_) {
      if (each != nullptr) spare_.keep(std::move(each));
    }
  }

  bool has_time() noexcept override { return Clock::now() < deadline_; }
  void lend(std::size_t slot, std::int64_t count) override {
    const ArrayId array = trips_.sources().all[trips_.slots()[slot].source].array;
    trips_.state(workspace, slot).start = reserve(memory_[slot], (count + 1) * item_size(trips_.flow()[array].dtype));
  }

 private:
  std::byte* reserve(std::unique_ptr<Workspace>& memory, std::int64_t bytes) {
    if (memory == nullptr) memory = spare_.take();
    return memory->reserve(bytes);
  }

  const CompiledFlow& trips_;
  SpareWorkspaces& spare_;
  const Clock::time_point deadline_;
  std::vector<std::unique_ptr<Workspace>> memory_;  // By slot, and then the workspace.

 public:
  std::byte* const workspace;
};

}  // namespace

// One passage through the loop.
class SharedLoop::Rounds {
 public:
  Rounds(const SharedLoop& shared, std::byte* frame)
      : shared_(shared),
        loop_(shared.loop),
        whole_(shared.whole_),
        frame_(frame),
        workspace_(whole_.workspace(frame)),
        next(at(frame, whole_.layout().cell(loop_.counter))) {}

  // Where the trips that can be shared end.
  std::int64_t find_end() const {
    std::int64_t end = std::bit_cast<std::array<std::int64_t, 2>>(whole_.value(workspace_, loop_.stop))[0];
    const auto is_small = [&](ScalarId id) {
      return std::abs(at(frame_, whole_.layout().cell(id)) / 2) < most_counted;
    };
    const auto overlap = [&](const Overlap& pair) {
      const auto [a, b] = std::pair(reach_of(pair.first), reach_of(pair.second));
      return a.first < b.second && b.first < a.second;
    };
    if (!is_small(loop_.counter) || !std::ranges::all_of(loop_.tallies, is_small) ||
        std::ranges::any_of(loop_.suspects, overlap))
      return next;
    for (const auto& [array, axis, offset] : loop_.written)
      end = next + offset < 0 ? next : std::min(end, whole_.shape(workspace_, array)[axis] - offset);
    return std::clamp(end, next, next + most_counted);
  }

  // Runs some of the trips before `end`. Returns false if any has left the loop, having changed nothing if it
  // `saves_rows`.
  bool run(std::int64_t end, bool has_deadline) {
    const auto threads = static_cast<std::int64_t>(num_threads());
    const double guess = shared_.nanoseconds_per_trip_;
    const auto trips_in = [&](double time) { return guess > 0 ? static_cast<std::int64_t>(time / guess) + 1 : 1; };
    std::int64_t unit = trips_in(most_time_of_task) > trips_in_vectors ? trips_in_vectors : 1;
    while (unit > 1 && end - next < 2 * threads * unit) unit /= 4;
    std::int64_t count = threads * divide_up(trips_in(time_of_round), unit) * unit;
    if (count + count / 2 > end - next) count = end - next;
    const std::int64_t pieces =
        threads * std::clamp<std::int64_t>(count / threads / trips_in(least_time_of_task), 1, tasks_per_thread);
    const std::int64_t size = divide_up(divide_up(count, pieces), unit) * unit;
    std::vector<Task> tasks(static_cast<std::size_t>(divide_up(count, size)));
    for (std::int64_t task = 0; saves_rows && task < std::ssize(tasks); ++task)
      make_room_for_rows(tasks[task], next + task * size, next + std::min(count, (task + 1) * size));
    const CompiledFlow& trips = shared_.trips();
    const FloatFlags flags = FloatState().flags();
    const Clock::time_point start = Clock::now();
    parallel_for(std::ssize(tasks), is_alone ? 0 : never, [&](std::int64_t task) {
      run(tasks[task], trips, next + task * size, next + std::min(count, (task + 1) * size),
          has_deadline ? start + longest_task : Clock::time_point::max());
    });
    if (!std::ranges::all_of(tasks, &Task::is_done)) {
      for (const Task& task : tasks) {
        if (task.is_saved) task.backup->restore();
      }
      FloatState().set_flags(flags);
      shared_.nanoseconds_per_trip_ = 0;
      return false;
    }
    double worked = 0;
    for (const Task& task : tasks) {
      worked += task.nanoseconds;
      for (std::size_t i = 0; const ScalarId tally : loop_.tallies)
        at(frame_, whole_.layout().cell(tally)) += task.tallies[i++];
    }
    next += count;
    shared_.nanoseconds_per_trip_ = std::max(worked / static_cast<double>(count), 0.1);
    if (guess > 0) {
      work += worked;
      time += nanoseconds_since(start);
    }
    return true;
  }

 private:
  struct Task {
    std::vector<Shape> shapes;
    std::optional<schedule::Backup> backup;  // Of its rows.
    std::vector<std::int64_t> tallies;
    double nanoseconds = 0;
    bool is_saved = false;
    bool is_done = false;
  };

  std::pair<const std::byte*, const std::byte*> reach_of(ArrayId id) const {
    const Array& array = whole_.flow()[id];
    const ops::Span span = ops::span_of({whole_.shape(workspace_, id), array.strides});
    const std::byte* first = whole_.place(workspace_, id).first;
    return {first + span.low * item_size(array.dtype), first + span.high * item_size(array.dtype)};
  }

  // On the thread that frees it, whose cache of blocks would otherwise only grow.
  void make_room_for_rows(Task& task, std::int64_t first, std::int64_t end) const {
    std::vector<cpu::Array> rows;
    task.shapes.reserve(loop_.written.size());
    for (const auto& [id, axis, offset] : loop_.written) {
      const Array& array = whole_.flow()[id];
      Shape& shape = task.shapes.emplace_back(whole_.shape(workspace_, id));
      shape[axis] = end - first;
      std::byte* start =
          whole_.place(workspace_, id).first + (first + offset) * array.strides[axis] * item_size(array.dtype);
      rows.push_back({start, array.dtype, shape.size(), shape.data(), array.strides.data()});
    }
    task.backup.emplace(rows, schedule::Backup::Later());
  }

  void set_entry(const CompiledFlow& trips, std::byte* workspace, std::int64_t first, std::int64_t end) const {
    for (const Variable input : loop_.inputs) {
      if (const auto* array = std::get_if<ArrayId>(&input)) {
        trips.set(workspace, *array, whole_.place(workspace_, *array).first, whole_.shape(workspace_, *array));
      } else {
        trips.set(workspace, std::get<ScalarId>(input), whole_.value(workspace_, std::get<ScalarId>(input)));
      }
    }
    const auto cell = [&](Variable id) -> std::int64_t& { return at(trips.frame(workspace), trips.layout().cell(id)); };
    for (const ScalarId tally : loop_.tallies) cell(tally) = 0;
    cell(loop_.counter) = first;
    cell(trips.flow().entry.back()) = end;
  }

  void run(Task& task, const CompiledFlow& trips, std::int64_t first, std::int64_t end,
           Clock::time_point deadline) const noexcept {
    try {
      TaskHost host(trips, shared_.spare_, deadline);
      if (task.backup) task.backup->save();
      task.is_saved = task.backup.has_value();
      set_entry(trips, host.workspace, first, end);
      const Clock::time_point start = Clock::now();
      if (number_of(trips.run(host.workspace, &host)) + 1 != trips.flow().blocks.size()) return;
      task.nanoseconds = nanoseconds_since(start);
      for (const ScalarId tally : loop_.tallies)
        task.tallies.push_back(at(trips.frame(host.workspace), trips.layout().cell(tally)));
      task.is_done = true;
    } catch (const std::exception&) {
      task.is_done = false;
    }
  }

  const SharedLoop& shared_;
  const IndependentLoop& loop_;
  const CompiledFlow& whole_;
  std::byte* const frame_;
  std::byte* const workspace_;

 public:
  std::int64_t& next;     // The counter's cell.
  bool is_alone = false;  // The caller runs every task.
  bool saves_rows = true;
  double work = 0;  // The nanoseconds that the trips took on all the threads.
  double time = 0;  // Those that passed meanwhile.
};

SharedLoop::SharedLoop(const CompiledFlow& whole, IndependentLoop loop) : loop(std::move(loop)), whole_(whole) {}

SharedLoop::~SharedLoop() { delete trips_.load(); }

const CompiledFlow& SharedLoop::trips() const {
  const CompiledFlow* known = trips_;
  if (known != nullptr) return *known;
  CompiledFlow::Options options{.has_host = true, .shares_loops = false};
  for (const Variable a : loop.inputs) {
    for (const Variable b : loop.inputs) {
      const auto [x, y] = std::pair(std::get_if<ArrayId>(&a), std::get_if<ArrayId>(&b));
      if (x != nullptr && y != nullptr && *x < *y && (whole_.sources().marks(*x) & whole_.sources().marks(*y)) != 0)
        options.overlaps.emplace_back(*x, *y);
    }
  }
  Flow flow = flow_of_trips(whole_, loop);
  after_stage("share", flow);
  auto made = std::make_unique<const CompiledFlow>(std::move(flow), options);
  return trips_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

void SharedLoop::prepare(std::byte* frame, const Host& host) const {
  const bool repeats = host.flag_stop != nullptr && host.flag_stop->is_repeat;
  const bool may_share = nanoseconds_run_ >= run_before_compiling && num_threads() > 1 && !works_alone;
  at(frame, gate) = repeats ? 0 : may_share ? least_trips_.load() : never;
}

// Trips may have grown, so a long run has them timed again.
void SharedLoop::account(std::chrono::nanoseconds time) const {
  if (nanoseconds_run_ < run_before_compiling) nanoseconds_run_ += time.count();
  if (time.count() >= run_before_compiling) least_trips_ = 2;
}

std::int64_t SharedLoop::share(const SharedLoop* loop, std::byte* frame, std::int64_t fuel) noexcept {
  Host& host = *at<FrameHeader>(frame, 0).host;
  FlagStop* const stop = host.flag_stop;
  Rounds rounds(*loop, frame);
  const std::int64_t first = rounds.next;
  try {
    if (stop != nullptr && stop->is_repeat) {
      const std::int64_t end = stop->shared_until(loop, fuel).value_or(first);
      while (rounds.next < end && rounds.run(end, false)) {
      }
      return rounds.next > first ? 0 : fuel;
    }
    if ((stop != nullptr && (stop->is_alert() || stop->is_spoilt)) || (loop->skipped_ > 0 && loop->skipped_-- > 0))
      return fuel;
    if (stop != nullptr && stop->shares->size() == stop->shares->capacity())
      stop->shares->reserve(2 * stop->shares->size() + 1);
    const std::int64_t end = rounds.find_end();
    const auto count = static_cast<double>(end - first);
    const double guess = loop->nanoseconds_per_trip_ * count;
    const bool is_short = guess > 0 && guess < time_of_round;
    // Short trips may be slower on each thread than on one alone, as their data moves between caches.
    rounds.is_alone = is_short && loop->nanoseconds_alone_ == 0;
    rounds.saves_rows = stop == nullptr || !stop->can_restart || loop->has_failed_;
    bool goes_on = true;
    while (goes_on && rounds.next < end && host.has_time()) goes_on = rounds.run(end, true);
    if (!goes_on && !rounds.saves_rows) {
      loop->has_failed_ = stop->is_spoilt = true;
      return 0;
    }
    if (rounds.is_alone && rounds.next == end) loop->nanoseconds_alone_ = rounds.work / count;
    const double work = is_short ? std::min(rounds.work, loop->nanoseconds_alone_ * count) : rounds.work;
    const bool has_gained = goes_on && end > first && work >= least_speed_up * rounds.time;
    if (!rounds.is_alone || !goes_on) loop->setbacks_ = has_gained ? 0 : std::min(loop->setbacks_ + 1, most_setbacks);
    if (!rounds.is_alone && loop->setbacks_ > most_setbacks / 2) loop->nanoseconds_alone_ = 0;
    loop->skipped_ = (std::int64_t{1} << loop->setbacks_) / 4;
    if (const double each = loop->nanoseconds_per_trip_; each > 0)
      at(frame, loop->gate) = loop->least_trips_ =
          std::max<std::int64_t>(2, static_cast<std::int64_t>(least_time_of_task / each));
  } catch (const std::exception&) {
    at(frame, loop->gate) = never;
  }
  if (rounds.next == first) return fuel;
  if (stop != nullptr && !stop->is_repeat) stop->shares->push_back({loop, stop->reports, fuel, rounds.next});
  return 0;
}

}  // namespace rp::flow
