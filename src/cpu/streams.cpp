#include "cpu/streams.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "cpu/borrowed.h"
#include "cpu/engines.h"
#include "cpu/quick_samplers.h"

namespace rp::cpu {
namespace streams {
namespace {

using Frame = DrawInPlace::Frame;
using Kind = StreamEngine::Kind;

constexpr std::int64_t word_bytes = sizeof(std::int64_t);

// The state may be a copy, such as a checkpoint's.
void* open_lent_state(const StreamEngine& engine, Frame& frame) {
  std::memcpy(frame.old_state.data(), frame.state, engine.words * word_bytes);
  auto* const start = reinterpret_cast<std::byte*>(frame.state);
  for (const auto& [word, byte] : engine.links) frame.state[word] = reinterpret_cast<std::intptr_t>(start + byte);
  return start + engine.first_byte;
}

bool fill(const DrawInPlace& site, const Frame& frame, const BitSource& bits) {
  const Sampler& sampler = site.draw.sampler;
  DrawRequest request{bits, frame.spare, site.draw.function, site.parameters, frame.values, site.count};
  for (std::size_t i = 0; i < sampler.domains.size(); ++i) {
    request.parameters[i].first = frame.parameters[i];
    if (!lies_in(sampler.domains[i], request.parameters[i])) return false;
  }
  try {
    return sampler.fill(request);
  } catch (const std::bad_alloc&) {
    return false;
  }
}

bool fill_from_engine(const DrawInPlace& site, Frame& frame) {
  const StreamEngine& engine = site.draw.engine;
  if (engine.kind == Kind::Lent) {
    BitSource bits = engine.bits;
    bits.state = open_lent_state(engine, frame);
    return fill(site, frame, bits);
  }
  if (engine.kind == Kind::Pcg64) {
    Pcg64 pcg(engine, frame);
    return fill(site, frame, source_of(pcg));
  }
  Twister twister(engine, frame);
  return fill(site, frame, source_of(twister));
}

std::int64_t run_draw(const DrawInPlace* site, Frame* frame) noexcept {
  if (site->draw.sampler.uses_spare) std::memcpy(&frame->old_spare, frame->spare, sizeof(SpareNormal));
  if (fill_from_engine(*site, *frame)) return 1;
  undo_draw(site, frame);
  return 0;
}

constinit thread_local bool has_failed = false;
bool take_failure() { return std::exchange(has_failed, false); }

// Each operand has a core axis of its own, and there is no outer one. Only parameters may have gaps.
void draw_loop(char** addresses, const std::intptr_t* extents, const std::intptr_t* steps, void* data) {
  DrawInPlace site{*static_cast<const Draw*>(data)};
  const StreamEngine& engine = site.draw.engine;
  const std::size_t states = site.draw.state_count();
  const std::size_t output = states + site.draw.sampler.domains.size();
  alignas(16) std::array<std::int64_t, twister_words> state;
  SpareNormal spare{};
  Frame frame;
  frame.state = state.data();
  frame.spare = &spare;
  frame.values = addresses[output] + site.draw.state_words() * word_bytes;
  site.count = extents[1 + output] - site.draw.state_words();
  std::memcpy(state.data(), addresses[0], engine.words * word_bytes);
  if (states > 1) std::memcpy(&spare, addresses[1], sizeof spare);
  for (std::size_t i = states; i < output; ++i) {
    frame.parameters[i - states] = reinterpret_cast<const std::byte*>(addresses[i]);
    site.parameters[i - states] = {nullptr, extents[1 + i] > 1 ? steps[output + 1 + i] : 0, extents[1 + i]};
  }
  has_failed = runner_of(site)(&site, &frame) == 0;
  for (const StreamEngine::Link& link : engine.links)
    std::memcpy(&state[link.word], addresses[0] + link.word * word_bytes, word_bytes);
  std::memcpy(addresses[output], state.data(), engine.words * word_bytes);
  if (states > 1) std::memcpy(addresses[output] + engine.words * word_bytes, &spare, sizeof spare);
}

void unpack_loop(char** addresses, const std::intptr_t* extents, const std::intptr_t* /*steps*/, void* /*data*/) {
  std::memcpy(addresses[1], addresses[0] + (extents[1] - extents[2]) * word_bytes, extents[2] * word_bytes);
}

}  // namespace
}  // namespace streams

void Twister::renew() {
  if (!std::exchange(frame_.has_old_state, true))
    std::memcpy(frame_.old_state.data(), frame_.state, sizeof frame_.old_state);
  constexpr int lag = 397;
  Half* const table = table_;
  const auto twist = [table](int i, int next, int distant) {
    const std::uint32_t joined = (table[i] & 0x80000000) | (table[next] & 0x7FFFFFFF);
    table[i] = table[distant] ^ joined >> 1 ^ (-(joined & 1) & 0x9908B0DF);
  };
  // The compiler gives vectors only to a loop that leaves no rest.
  const auto sweep = [&](int first, int end, int distance) {
    const int rest = end - (end - first) % 4;
    for (int i = first; i < rest; ++i) twist(i, i + 1, i + distance);
    for (int i = rest; i < end; ++i) twist(i, i + 1, i + distance);
  };
  sweep(0, table_length - lag, lag);
  sweep(table_length - lag, table_length - 1, lag - table_length);
  twist(table_length - 1, 0, lag - 1);
  *position_ = 0;
}

void recognise(StreamEngine& engine) {
  constexpr std::int64_t counter_words = 4;
  const bool has_layout = engine.kind == StreamEngine::Kind::Lent && engine.links.size() == 1 &&
                          engine.links[0].word * streams::word_bytes == engine.first_byte &&
                          engine.links[0].byte % 16 == 0 &&
                          engine.links[0].byte / streams::word_bytes >= engine.links[0].word + 2 &&
                          engine.links[0].byte / streams::word_bytes + counter_words == engine.words;
  if (!has_layout) return;
  alignas(16) std::array<std::int64_t, twister_words> state{};
  for (std::int64_t word = engine.words - counter_words; word < engine.words; ++word)
    state[word] = 0x0123456789ABCDEF + word;
  DrawInPlace::Frame frame;
  frame.state = state.data();
  void* const lent = streams::open_lent_state(engine, frame);
  std::array own_state = state;
  frame.state = own_state.data();
  Pcg64 own(engine, frame);
  bool agrees = true;
  for (int i = 0; i < 5; ++i) {
    agrees = agrees && own.next_uint32() == engine.bits.next_uint32(lent) &&
             own.next_uint64() == engine.bits.next_uint64(lent) && own.uniform() == engine.bits.next_double(lent);
  }
  if (agrees && own_state == state) engine.kind = StreamEngine::Kind::Pcg64;
}

std::int64_t add_draw(const Draw& draw) {
  BorrowedLoop loop{.name = "draw", .function = streams::draw_loop, .data = new Draw(draw)};
  const auto next_operand = [&](DType dtype) {
    loop.core_extents.push_back(-1);
    return BorrowedLoop::Operand{dtype, {loop.core_extents.size() - 1}};
  };
  for (std::size_t i = 0; i < draw.state_count(); ++i) loop.inputs.push_back(next_operand(DType::Int64));
  for (const char domain : draw.sampler.domains) loop.inputs.push_back(next_operand(dtype_of_domain(domain)));
  loop.output = next_operand(DType::Int64);
  loop.take_failure = streams::take_failure;
  return add_borrowed_loop(std::move(loop));
}

std::int64_t unpacking_loop() {
  static const std::int64_t number = add_borrowed_loop({.name = "drawn values",
                                                        .function = streams::unpack_loop,
                                                        .inputs = {{DType::Int64, {0}}},
                                                        .output = {DType::Int64, {1}},
                                                        .core_extents = {-1, -1},
                                                        .take_failure = streams::take_failure});
  return number;
}

const Draw* draw_numbered(std::int64_t number) {
  const BorrowedLoop& loop = borrowed_loop(number);
  return loop.function == streams::draw_loop ? static_cast<const Draw*>(loop.data) : nullptr;
}

RunDraw runner_of(const DrawInPlace& site) {
  const RunDraw quick = quick_runner(site.draw);
  return quick != nullptr ? quick : streams::run_draw;
}

void undo_draw(const DrawInPlace* site, const DrawInPlace::Frame* frame) noexcept {
  const StreamEngine& engine = site->draw.engine;
  if (site->draw.sampler.uses_spare) std::memcpy(frame->spare, &frame->old_spare, sizeof(SpareNormal));
  if (engine.kind == StreamEngine::Kind::Pcg64) return Pcg64::undo(engine, *frame);
  if (engine.kind != StreamEngine::Kind::Lent) return Twister::undo(engine, *frame);
  std::memcpy(frame->state, frame->old_state.data(), engine.words * streams::word_bytes);
}

}  // namespace rp::cpu
