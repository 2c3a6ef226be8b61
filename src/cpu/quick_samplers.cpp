#include "cpu/quick_samplers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <type_traits>
#include <utility>

#include "cpu/engines.h"
#include "cpu/legacy_variates.h"
#include "cpu/ziggurat.h"

namespace rp::cpu {
namespace quick {
namespace {

using Count = std::int64_t;
using Word = std::uint64_t;
using Form = Ziggurat::Form;

struct LentEngine {
  const BitSource& bits;

  Word next_uint64() const { return bits.next_uint64(bits.state); }
  std::uint32_t next_uint32() const { return bits.next_uint32(bits.state); }
  double uniform() const { return bits.next_double(bits.state); }
};

// What a sampler has besides its engine. Each gives a value, or none, for one element's parameters.
struct Means {
  void* function;
  SpareNormal* spare;
};

struct Uniform : Means {
  double operator()(auto& engine) const { return engine.uniform(); }
  std::optional<double> operator()(auto& engine, double low, double high) const {
    const double range = high - low;
    if (!std::isfinite(range) || std::signbit(range)) return std::nullopt;
    return low + range * engine.uniform();
  }
};

double scaled(double x) { return x; }
double scaled(double x, double scale) { return scale * x; }
double scaled(double x, double location, double scale) { return location + scale * x; }

bool has_valid_scale(auto... parameters) {
  const double scale = std::array{1.0, parameters...}.back();
  return std::isfinite(scale) && !std::signbit(scale);
}

struct OldNormal : Means {
  std::optional<double> operator()(auto& engine, auto... parameters) const {
    if (!has_valid_scale(parameters...)) return std::nullopt;
    return scaled(legacy::normal(*spare, [&] { return engine.uniform(); }), parameters...);
  }
};

// The function is NumPy's for the same parameters, which are a location and a scale, or just the last.
template <Form form, class... Parameters>
class FromZiggurat {
 public:
  explicit FromZiggurat(const Means& means)
      : function_(reinterpret_cast<Function>(means.function)), ziggurat_(measured(function_)) {}

  std::optional<double> operator()(auto& engine, Parameters... parameters) const {
    if (!has_valid_scale(parameters...)) return std::nullopt;
    const Word word = engine.next_uint64();
    if (ziggurat_.settles(form, word)) [[likely]]
      return scaled(ziggurat_.value(form, word), parameters...);
    return resume(engine, function_, word, parameters...);
  }

 private:
  using Function = double (*)(BitSource*, Parameters...);

  // A NumPy that was built to fuse a product with a sum rounds in another way.
  [[gnu::noinline]] static Ziggurat measure(Function function) {
    const auto with = [&](double location, double scale, const auto& use) {
      if constexpr (sizeof...(Parameters) == 2) return use(location, scale);
      if constexpr (sizeof...(Parameters) == 1) return use(scale);
      if constexpr (sizeof...(Parameters) == 0) return use();
    };
    const auto sampler = [&](double location, double scale) {
      return [=](BitSource* bits) {
        return with(location, scale, [&](auto... parameters) { return function(bits, parameters...); });
      };
    };
    Ziggurat ziggurat(form, sampler(0, 1));
    ziggurat.verify(form, sampler(0.1, 0.7), [&](double x) {
      return with(0.1, 0.7, [&](auto... parameters) { return scaled(x, parameters...); });
    });
    return ziggurat;
  }

  static const Ziggurat& measured(Function function) {
    static const Ziggurat ziggurat = measure(function);
    return ziggurat;
  }

  [[gnu::noinline]] static double resume(auto engine, Function function, Word word, Parameters... parameters) {
    const BitSource rest = source_of(engine);
    Resumed source(word, rest);
    BitSource bits = source.bits();
    return function(&bits, parameters...);
  }

  Function function_;
  const Ziggurat& ziggurat_;
};

// A `RandomState` rejects masked words, and a `Generator` follows Lemire. The function is `random_bounded_uint64`.
template <bool ByMask, bool HasEndpoint>
struct IntegerBetween : Means {
  std::optional<Count> operator()(auto& engine, Count low, Count high) const {
    if (HasEndpoint ? low > high : low >= high) return std::nullopt;
    const Word greatest = static_cast<Word>(high) - static_cast<Word>(low) - (HasEndpoint ? 0 : 1);
    return static_cast<Count>(static_cast<Word>(low) + (greatest > 0 ? up_to(engine, greatest) : 0));
  }

  Word up_to(auto& engine, Word greatest) const {
    const Word mask = ~Word{0} >> std::countl_zero(greatest);
    if (greatest >= UINT32_MAX) {
      auto copy = engine;  // The engine itself can then stay in registers.
      BitSource bits = source_of(copy);
      return reinterpret_cast<Word (*)(BitSource*, Word, Word, Word, bool)>(function)(&bits, 0, greatest, mask, ByMask);
    }
    const auto count = static_cast<std::uint32_t>(greatest + 1);
    for (;;) {
      const Word word = engine.next_uint32();
      if (ByMask && (word & mask) <= greatest) return word & mask;
      const auto rest = static_cast<std::uint32_t>(word * count);
      if (!ByMask && (rest >= count || rest >= (0 - count) % count)) return word * count >> 32;
    }
  }
};

// Those of Python's `random`.

Count take_bits(auto& engine, Count width) {
  Word bits = 0;
  for (Count done = 0; done < width; done += 32) {
    bits |= Word{engine.next_uint32()} >> std::max<Count>(done + 32 - width, 0) << done;
  }
  return static_cast<Count>(bits);
}

struct RandomBits : Means {
  std::optional<Count> operator()(auto& engine, Count width) const {
    return width >= 0 && width < 64 ? std::optional(take_bits(engine, width)) : std::nullopt;
  }
};

struct Below : Means {
  std::optional<Count> operator()(auto& engine, Count bound) const {
    if (bound <= 0) return std::nullopt;
    for (;;) {
      const Count candidate = take_bits(engine, static_cast<Count>(std::bit_width<Word>(bound)));
      if (candidate < bound) return candidate;
    }
  }
};

// Parameters have the type of the values. They are checked as they are used.
template <class Each, class Value, std::size_t... Positions>
struct Compiled {
  static bool fill_from(auto engine, const Means& means, void* values, Count count, const auto& parameter) {
    const Each draw{means};
    for (Count i = 0; i < count; ++i) {
      const std::optional<Value> value = draw(engine, parameter(Positions).template at<Value>(i)...);
      if (!value) return false;
      static_cast<Value*>(values)[i] = *value;
    }
    return true;
  }

  static bool fill(DrawRequest& request) {
    return fill_from(LentEngine{request.bits}, {request.function, request.spare}, request.values, request.count,
                     [&](std::size_t i) { return request.parameters[i]; });
  }

  template <class Engine>
  [[gnu::flatten]] static std::int64_t run(const DrawInPlace* site, DrawInPlace::Frame* frame) noexcept {
    if constexpr (std::is_same_v<Each, OldNormal>) frame->old_spare = {frame->spare->is_there, frame->spare->value};
    const auto parameter = [&](std::size_t i) { return DrawParameter{frame->parameters[i], site->parameters[i].step}; };
    if (fill_from(Engine(site->draw.engine, *frame), {site->draw.function, frame->spare}, frame->values, site->count,
                  parameter))
      return 1;
    undo_draw(site, frame);
    return 0;
  }
};

struct Row {
  Sampler sampler;
  RunDraw on_pcg;
  RunDraw on_twister;
};

template <class Each, class Value, std::size_t... Positions>
constexpr Row row(std::string_view name, const char* function = nullptr) {
  using Code = Compiled<Each, Value, Positions...>;
  constexpr bool is_real = std::is_same_v<Value, double>;
  return {{name, std::string_view(is_real ? "rr" : "ii", sizeof...(Positions)), is_real ? DType::Float64 : DType::Int64,
           Code::fill, function, std::is_same_v<Each, OldNormal>},
          Code::template run<Pcg64>,
          Code::template run<Twister>};
}

constexpr const char* bounded = "random_bounded_uint64";
constexpr std::array rows{
    row<Uniform, double>("random"),
    row<Uniform, double, 0, 1>("uniform"),
    row<FromZiggurat<Form::Normal>, double>("standard_normal", "random_standard_normal"),
    row<FromZiggurat<Form::Normal, double, double>, double, 0, 1>("normal", "random_normal"),
    row<FromZiggurat<Form::Exponential>, double>("standard_exponential", "random_standard_exponential"),
    row<FromZiggurat<Form::Exponential, double>, double, 0>("exponential", "random_exponential"),
    row<IntegerBetween<false, false>, Count, 0, 1>("integers", bounded),
    row<IntegerBetween<false, true>, Count, 0, 1>("closed_integers", bounded),
    row<IntegerBetween<true, false>, Count, 0, 1>("old_integers", bounded),
    row<OldNormal, double>("old_standard_normal"),
    row<OldNormal, double, 0, 1>("old_normal"),
    row<RandomBits, Count, 0>("bits"),
    row<Below, Count, 0>("below"),
};

}  // namespace
}  // namespace quick

std::vector<Sampler> quick_samplers() {
  std::vector<Sampler> all(quick::rows.size());
  std::ranges::transform(quick::rows, all.begin(), &quick::Row::sampler);
  return all;
}

RunDraw quick_runner(const Draw& draw) {
  const auto* row =
      std::ranges::find(quick::rows, draw.sampler.name, [](const quick::Row& each) { return each.sampler.name; });
  if (row == quick::rows.end() || draw.engine.kind == StreamEngine::Kind::Lent) return nullptr;
  return draw.engine.kind == StreamEngine::Kind::Pcg64 ? row->on_pcg : row->on_twister;
}

}  // namespace rp::cpu
