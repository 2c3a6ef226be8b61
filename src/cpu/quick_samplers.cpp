#include "cpu/quick_samplers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <type_traits>
#include <utility>

#include "cpu/engines.h"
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

// For work that goes through the request's own source, of which the engine may be a copy.
template <class Engine, class Work>
auto through_source(Engine& engine, const DrawRequest& request, const Work& work) {
  if constexpr (std::is_same_v<Engine, Pcg64>) *static_cast<Pcg64*>(request.bits.state) = engine;
  const auto result = work();
  if constexpr (std::is_same_v<Engine, Pcg64>) engine = *static_cast<Pcg64*>(request.bits.state);
  return result;
}

// Each of these is made for one request, and gives a value or none for each element's parameters.
struct Plain {
  explicit Plain(const DrawRequest& /*request*/) {}
};

struct Uniform : Plain {
  using Plain::Plain;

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

// The request's function is NumPy's for the same parameters, which are a location and a scale, or just the last.
template <Form form, class... Parameters>
class FromZiggurat {
 public:
  explicit FromZiggurat(const DrawRequest& request) : request_(request), ziggurat_(measured(request)) {}

  double operator()(auto& engine, Parameters... parameters) const {
    const Word word = engine.next_uint64();
    if (ziggurat_.settles(form, word)) [[likely]]
      return scaled(ziggurat_.value(form, word), parameters...);
    return through_source(engine, request_, [&] { return resume(request_, word, parameters...); });
  }

 private:
  static double call(const DrawRequest& request, BitSource* bits, Parameters... parameters) {
    return reinterpret_cast<double (*)(BitSource*, Parameters...)>(request.function)(bits, parameters...);
  }

  // A NumPy that was built to fuse a product with a sum rounds in another way.
  [[gnu::noinline]] static Ziggurat measure(const DrawRequest& request) {
    const auto with = [&](double location, double scale, const auto& use) {
      if constexpr (sizeof...(Parameters) == 2) return use(location, scale);
      if constexpr (sizeof...(Parameters) == 1) return use(scale);
      if constexpr (sizeof...(Parameters) == 0) return use();
    };
    const auto sampler = [&](double location, double scale) {
      return [=, &request](BitSource* bits) {
        return with(location, scale, [&](auto... parameters) { return call(request, bits, parameters...); });
      };
    };
    Ziggurat ziggurat(form, sampler(0, 1));
    ziggurat.verify(form, sampler(0.1, 0.7), [&](double x) {
      return with(0.1, 0.7, [&](auto... parameters) { return scaled(x, parameters...); });
    });
    return ziggurat;
  }

  static const Ziggurat& measured(const DrawRequest& request) {
    static const Ziggurat ziggurat = measure(request);
    return ziggurat;
  }

  [[gnu::noinline]] static double resume(const DrawRequest& request, Word word, Parameters... parameters) {
    Resumed source(word, request.bits);
    BitSource bits = source.bits();
    return call(request, &bits, parameters...);
  }

  const DrawRequest& request_;
  const Ziggurat& ziggurat_;
};

// A `RandomState` rejects masked words, and a `Generator` follows Lemire. The function is `random_bounded_uint64`.
template <bool ByMask, bool HasEndpoint>
class IntegerBetween {
 public:
  explicit IntegerBetween(DrawRequest& request) : request_(request) {}

  std::optional<Count> operator()(auto& engine, Count low, Count high) const {
    if (HasEndpoint ? low > high : low >= high) return std::nullopt;
    const Word greatest = static_cast<Word>(high) - static_cast<Word>(low) - (HasEndpoint ? 0 : 1);
    return static_cast<Count>(static_cast<Word>(low) + (greatest > 0 ? up_to(engine, greatest) : 0));
  }

 private:
  Word up_to(auto& engine, Word greatest) const {
    const Word mask = ~Word{0} >> std::countl_zero(greatest);
    if (greatest >= UINT32_MAX) {
      const auto bounded = reinterpret_cast<Word (*)(BitSource*, Word, Word, Word, bool)>(request_.function);
      return through_source(engine, request_, [&] { return bounded(&request_.bits, 0, greatest, mask, ByMask); });
    }
    const auto count = static_cast<std::uint32_t>(greatest + 1);
    for (;;) {
      const Word word = engine.next_uint32();
      if (ByMask && (word & mask) <= greatest) return word & mask;
      const auto rest = static_cast<std::uint32_t>(word * count);
      if (!ByMask && (rest >= count || rest >= (0 - count) % count)) return word * count >> 32;
    }
  }

  DrawRequest& request_;
};

// Those of Python's `random`.

Count take_bits(auto& engine, Count width) {
  Word bits = 0;
  for (Count done = 0; done < width; done += 32) {
    bits |= Word{engine.next_uint32()} >> std::max<Count>(done + 32 - width, 0) << done;
  }
  return static_cast<Count>(bits);
}

struct RandomBits : Plain {
  using Plain::Plain;

  std::optional<Count> operator()(auto& engine, Count width) const {
    return width < 64 ? std::optional(take_bits(engine, width)) : std::nullopt;
  }
};

struct Below : Plain {
  using Plain::Plain;

  std::optional<Count> operator()(auto& engine, Count bound) const {
    if (bound == 0) return std::nullopt;
    for (;;) {
      const Count candidate = take_bits(engine, static_cast<Count>(std::bit_width<Word>(bound)));
      if (candidate < bound) return candidate;
    }
  }
};

// Parameters have the type of the values.
template <class Draw, class Value, std::size_t... Positions>
[[gnu::always_inline]] inline bool fill_from(auto& engine, DrawRequest& request,
                                             std::index_sequence<Positions...> /*parameters*/) {
  const Draw draw(request);
  [[maybe_unused]] const std::array<DrawParameter, sizeof...(Positions)> parameters{request.parameters[Positions]...};
  auto* const values = static_cast<Value*>(request.values);
  for (Count i = 0, count = request.count; i < count; ++i) {
    const std::optional<Value> value = draw(engine, parameters[Positions].template at<Value>(i)...);
    if (!value) return false;
    values[i] = *value;
  }
  return true;
}

template <class Draw, class Value, std::size_t ParameterCount>
[[gnu::flatten]] bool fill(DrawRequest& request) {
  constexpr std::make_index_sequence<ParameterCount> parameters;
  if (request.engine == EngineKind::Lent) {
    LentEngine engine{request.bits};
    return fill_from<Draw, Value>(engine, request, parameters);
  }
  if (request.engine != EngineKind::Pcg64)
    return fill_from<Draw, Value>(*static_cast<Twister*>(request.bits.state), request, parameters);
  Pcg64 engine = *static_cast<Pcg64*>(request.bits.state);
  const bool is_done = fill_from<Draw, Value>(engine, request, parameters);
  *static_cast<Pcg64*>(request.bits.state) = engine;
  return is_done;
}

std::vector<Sampler> list_samplers() {
  using enum Ziggurat::Form;
  constexpr DType real = DType::Float64;
  constexpr DType whole = DType::Int64;
  constexpr const char* bounded = "random_bounded_uint64";
  return {
      {"random", "", real, fill<Uniform, double, 0>},
      {"uniform", "rr", real, fill<Uniform, double, 2>},
      {"standard_normal", "", real, fill<FromZiggurat<Normal>, double, 0>, "random_standard_normal"},
      {"normal", "rn", real, fill<FromZiggurat<Normal, double, double>, double, 2>, "random_normal"},
      {"standard_exponential", "", real, fill<FromZiggurat<Exponential>, double, 0>, "random_standard_exponential"},
      {"exponential", "n", real, fill<FromZiggurat<Exponential, double>, double, 1>, "random_exponential"},
      {"integers", "ii", whole, fill<IntegerBetween<false, false>, Count, 2>, bounded},
      {"closed_integers", "ii", whole, fill<IntegerBetween<false, true>, Count, 2>, bounded},
      {"old_integers", "ii", whole, fill<IntegerBetween<true, false>, Count, 2>, bounded},
      {"bits", "k", whole, fill<RandomBits, Count, 1>},
      {"below", "k", whole, fill<Below, Count, 1>},
  };
}

}  // namespace
}  // namespace quick

std::vector<Sampler> quick_samplers() { return quick::list_samplers(); }

}  // namespace rp::cpu
