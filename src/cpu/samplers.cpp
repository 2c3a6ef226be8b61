#include "cpu/samplers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>
#include <optional>
#include <type_traits>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/small_array.h"
#include "cpu/legacy_variates.h"
#include "cpu/quick_samplers.h"

namespace rp::cpu {
namespace sampling {
namespace {

using Count = std::int64_t;
using Word = std::uint64_t;

constexpr double largest_mean = 1e15;

// Room for NumPy's `binomial_t`, in which it keeps what follows from the last parameters.
struct BinomialMemo {
  std::array<std::int64_t, 32> words{};
};

double uniform(DrawRequest& from) { return from.bits.next_double(from.bits.state); }

template <class Result, class... Parameters>
Result call_numpy(DrawRequest& from, Parameters... parameters) {
  return reinterpret_cast<Result (*)(BitSource*, Parameters...)>(from.function)(&from.bits, parameters...);
}

// The function is `random_bounded_uint64`.
Word up_to(DrawRequest& from, Word greatest, bool by_mask) {
  const Word mask = greatest > 0 ? ~Word{0} >> std::countl_zero(greatest) : 0;
  return call_numpy<Word>(from, Word{0}, greatest, mask, by_mask);
}

// Samplers of one number, which may give none.

template <class T>
struct Drawn {
  using Type = std::conditional_t<std::is_floating_point_v<T>, double, Count>;
};
template <class T>
struct Drawn<std::optional<T>> : Drawn<T> {};

template <auto Draw, class Value, class... Parameters>
bool fill_each(DrawRequest& request) {
  return [&]<std::size_t... Positions>(std::index_sequence<Positions...>) {
    for (Count i = 0; i < request.count; ++i) {
      const std::optional<Value> value = Draw(request, request.parameters[Positions].template at<Parameters>(i)...);
      if (!value) return false;
      static_cast<Value*>(request.values)[i] = *value;
    }
    return true;
  }
  (std::index_sequence_for<Parameters...>());
}

template <auto Draw, class Result, class... Parameters>
Sampler describe(Result (* /*signature*/)(DrawRequest&, Parameters...)) {
  using Value = typename Drawn<Result>::Type;
  return {.result = std::is_same_v<Value, double> ? DType::Float64 : DType::Int64,
          .fill = fill_each<Draw, Value, Parameters...>};
}

template <auto Draw>
Sampler each(std::string_view name, std::string_view domains, const char* function = nullptr) {
  Sampler sampler = describe<Draw>(Draw);
  sampler.name = name;
  sampler.domains = domains;
  sampler.function = function;
  return sampler;
}

// One of NumPy's own, by its name after "random_".
template <class Result, class... Parameters>
Sampler lent(const char* function, std::string_view domains) {
  return each<call_numpy<Result, Parameters...>>(std::string_view(function).substr(sizeof "random"), domains, function);
}

Sampler with_spare(Sampler sampler) {
  sampler.uses_spare = true;
  return sampler;
}

std::optional<double> triangular(DrawRequest& from, double left, double mode, double right) {
  if (!(left <= mode && mode <= right && left < right)) return std::nullopt;
  return call_numpy<double>(from, left, mode, right);
}

Count binomial(DrawRequest& from, Count trials, double p) {
  BinomialMemo memo;
  return call_numpy<Count>(from, p, trials, &memo);
}

std::optional<Count> negative_binomial(DrawRequest& from, double n, double p) {
  if ((1 - p) / p * (n + 10 * std::sqrt(n)) > largest_mean) return std::nullopt;
  return call_numpy<Count>(from, n, p);
}

std::optional<Count> hypergeometric(DrawRequest& from, Count good, Count bad, Count sample) {
  constexpr Count too_many = 1'000'000'000;
  if (good >= too_many || bad >= too_many || sample > good + bad) return std::nullopt;
  return call_numpy<Count>(from, good, bad, sample);
}

// Those of a `RandomState`.

double old_lognormal(DrawRequest& from, double mean, double sigma) {
  return std::exp(mean + sigma * legacy::normal(from));
}
double old_exponential(DrawRequest& from, double scale) { return scale * legacy::exponential(from); }
double old_gamma(DrawRequest& from, double shape, double scale) { return scale * legacy::gamma(from, shape); }
double old_chisquare(DrawRequest& from, double df) { return 2 * legacy::gamma(from, df / 2); }
double old_pareto(DrawRequest& from, double a) { return std::exp(legacy::exponential(from) / a) - 1; }
double old_weibull(DrawRequest& from, double a) { return std::pow(legacy::exponential(from), 1 / a); }
double old_power(DrawRequest& from, double a) { return std::pow(1 - std::exp(-legacy::exponential(from)), 1 / a); }
double old_rayleigh(DrawRequest& from, double scale) { return scale * std::sqrt(-2 * std::log1p(-uniform(from))); }

double old_cauchy(DrawRequest& from) {
  const double numerator = legacy::normal(from);
  return numerator / legacy::normal(from);
}

double old_student(DrawRequest& from, double df) {
  const double numerator = legacy::normal(from);
  return std::sqrt(df / 2) * numerator / std::sqrt(legacy::gamma(from, df / 2));
}

double old_f(DrawRequest& from, double first_df, double second_df) {
  const double numerator = old_chisquare(from, first_df) * second_df;
  return numerator / (old_chisquare(from, second_df) * first_df);
}

std::optional<Count> old_binomial(DrawRequest& from, Count trials, double p) {
  return static_cast<double>(trials) > largest_mean ? std::nullopt : std::optional(legacy::binomial(from, trials, p));
}

std::optional<Count> old_geometric(DrawRequest& from, double p) {
  return p * largest_mean < 1 ? std::nullopt : std::optional(legacy::geometric(from, p));
}

// The function is `random_poisson`.
std::optional<Count> old_negative_binomial(DrawRequest& from, double n, double p) {
  const double mean = old_gamma(from, n, (1 - p) / p);
  return mean <= largest_mean ? std::optional(call_numpy<Count>(from, mean)) : std::nullopt;
}

// Samplers of vectors.

std::span<Count> counts_of(DrawRequest& request) {
  return {static_cast<Count*>(request.values), static_cast<std::size_t>(request.count)};
}

// Settles the items from the last down to `first`.
void shuffle(DrawRequest& from, std::span<Count> items, Count first, bool by_mask) {
  for (Count i = std::ssize(items) - 1; i >= first; --i) std::swap(items[i], items[up_to(from, i, by_mask)]);
}

bool permutation(DrawRequest& request) {
  std::iota(counts_of(request).begin(), counts_of(request).end(), 0);
  shuffle(request, counts_of(request), 1, true);
  return true;
}

// Many are the end of a shuffle, and few come by Floyd's method.
template <bool Shuffles>
bool distinct(DrawRequest& request) {
  const auto population = request.parameters[0].at<Count>(0);
  const std::span<Count> chosen = counts_of(request);
  if (request.count > population) return false;
  if (population > 10'000 && request.count > population / (Shuffles ? 50 : 20)) {
    std::vector<Count> all(population);
    std::iota(all.begin(), all.end(), 0);
    shuffle(request, all, std::max<Count>(population - request.count, 1), false);
    std::copy(all.end() - request.count, all.end(), chosen.begin());
    return true;
  }
  constexpr Count most_searched = 32;
  std::unordered_set<Count> seen;
  for (Count i = 0; i < request.count; ++i) {
    const Count greatest = population - request.count + i;
    const auto candidate = static_cast<Count>(up_to(request, greatest, false));
    const bool is_taken =
        request.count > most_searched ? seen.contains(candidate) : std::ranges::count(chosen.first(i), candidate) > 0;
    chosen[i] = is_taken ? greatest : candidate;
    if (request.count > most_searched) seen.insert(chosen[i]);
  }
  if (Shuffles) shuffle(request, chosen, 1, false);
  return true;
}

// The first parameter has the chances. The second is how far their sum may be from 1.
bool categorical(DrawRequest& request) {
  const DrawParameter& chances = request.parameters[0];
  SmallArray<double, 64> bounds(chances.length);
  double total = 0;
  for (Count i = 0; i < chances.length; ++i) bounds[i] = total += chances.at<double>(i);
  if (std::abs(total - 1) > request.parameters[1].at<double>(0)) return false;
  for (double& bound : bounds) bound /= total;
  for (Count& chosen : counts_of(request))
    chosen = std::upper_bound(bounds.begin(), bounds.end(), uniform(request)) - bounds.begin();
  return true;
}

// The last outcome takes what the others leave.
bool old_multinomial_row(DrawRequest& from, Count trials, std::span<const double> chances, std::span<Count> row) {
  double rest = 1;
  for (std::size_t i = 0; i + 1 < row.size() && trials > 0; rest -= chances[i++]) {
    const double share = chances[i] / rest;
    if (!(share >= 0 && share < 1 + 1e-9) || static_cast<double>(trials) > largest_mean) return false;
    trials -= row[i] = share > 0 ? legacy::binomial(from, trials, share) : 0;
  }
  row.back() = trials;
  return true;
}

template <bool IsOld>
bool multinomial(DrawRequest& request) {
  const Count length = request.parameters[1].length;
  SmallArray<double, 64> chances(length);
  for (Count i = 0; i < length; ++i) chances[i] = request.parameters[1].at<double>(i);
  if (std::accumulate(chances.begin(), chances.end() - 1, 0.0L) > 1 + 5e-13) return false;
  std::ranges::fill(counts_of(request), 0);
  BinomialMemo memo;
  const auto trials = request.parameters[0].at<Count>(0);
  for (Count first = 0; first < request.count; first += length) {
    const std::span<Count> row = counts_of(request).subspan(first, length);
    if (!IsOld) {
      call_numpy<void>(request, trials, row.data(), chances.data(), length, &memo);
    } else if (!old_multinomial_row(request, trials, {chances.data(), chances.size()}, row)) {
      return false;
    }
  }
  return true;
}

// A `Generator` has another method for when all the shapes are below 0.1.
template <bool IsOld>
bool dirichlet(DrawRequest& request) {
  const DrawParameter& shapes = request.parameters[0];
  bool has_large = IsOld;
  for (Count i = 0; i < shapes.length; ++i) has_large = has_large || shapes.at<double>(i) >= 0.1;
  for (Count first = 0; has_large && first < request.count; first += shapes.length) {
    const std::span row(static_cast<double*>(request.values) + first, shapes.length);
    double total = 0;
    for (Count i = 0; i < shapes.length; ++i) {
      const auto shape = shapes.at<double>(i);
      total += row[i] = IsOld ? legacy::gamma(request, shape) : call_numpy<double>(request, shape);
    }
    for (double& part : row) part *= 1 / total;
  }
  return has_large;
}

std::vector<Sampler> list_samplers() {
  constexpr const char* bounded = "random_bounded_uint64";
  std::vector<Sampler> all{
      each<triangular>("triangular", "rrr", "random_triangular"),
      each<binomial>("binomial", "ku", "random_binomial"),
      each<negative_binomial>("negative_binomial", "pc", "random_negative_binomial"),
      each<hypergeometric>("hypergeometric", "kkk", "random_hypergeometric"),
      lent<double>("random_standard_cauchy", ""),
      lent<float>("random_standard_uniform_f", ""),
      lent<float>("random_standard_normal_f", ""),
      lent<float>("random_standard_exponential_f", ""),
      lent<double, double>("random_standard_gamma", "n"),
      lent<double, double>("random_chisquare", "p"),
      lent<double, double>("random_standard_t", "p"),
      lent<double, double>("random_pareto", "p"),
      lent<double, double>("random_weibull", "p"),
      lent<double, double>("random_power", "p"),
      lent<double, double>("random_rayleigh", "n"),
      lent<double, double, double>("random_lognormal", "rn"),
      lent<double, double, double>("random_laplace", "rn"),
      lent<double, double, double>("random_logistic", "rn"),
      lent<double, double, double>("random_gumbel", "rn"),
      lent<double, double, double>("random_gamma", "nn"),
      lent<double, double, double>("random_beta", "pp"),
      lent<double, double, double>("random_f", "pp"),
      lent<double, double, double>("random_wald", "pp"),
      lent<double, double, double>("random_vonmises", "rn"),
      lent<Count, double>("random_poisson", "m"),
      lent<Count, double>("random_geometric", "c"),
      {"permutation", "", DType::Int64, permutation, bounded},
      {"distinct", "k", DType::Int64, distinct<true>, bounded},
      {"unshuffled_distinct", "k", DType::Int64, distinct<false>, bounded},
      {"categorical", "nn", DType::Int64, categorical},
      {"multinomial", "ku", DType::Int64, multinomial<false>, "random_multinomial"},
      {"dirichlet", "p", DType::Float64, dirichlet<false>, "random_standard_gamma"},

      each<legacy::exponential>("old_standard_exponential", ""),
      each<old_exponential>("old_exponential", "n"),
      each<old_pareto>("old_pareto", "p"),
      each<old_weibull>("old_weibull", "p"),
      each<old_power>("old_power", "p"),
      each<old_rayleigh>("old_rayleigh", "n"),
      each<old_binomial>("old_binomial", "ku"),
      each<old_geometric>("old_geometric", "c"),
      {"old_multinomial", "ku", DType::Int64, multinomial<true>},
      with_spare(each<old_lognormal>("old_lognormal", "rn")),
      with_spare(each<legacy::gamma>("old_standard_gamma", "n")),
      with_spare(each<old_gamma>("old_gamma", "nn")),
      with_spare(each<legacy::beta>("old_beta", "pp")),
      with_spare(each<old_chisquare>("old_chisquare", "p")),
      with_spare(each<old_student>("old_standard_t", "p")),
      with_spare(each<old_f>("old_f", "pp")),
      with_spare(each<old_cauchy>("old_standard_cauchy", "")),
      with_spare(each<old_negative_binomial>("old_negative_binomial", "pc", "random_poisson")),
      with_spare({"old_dirichlet", "p", DType::Float64, dirichlet<true>}),
  };
  std::ranges::copy(quick_samplers(), std::back_inserter(all));
  return all;
}

bool is_in(char domain, double x) {
  if (!std::isfinite(x) || std::signbit(x) || (x == 0 && (domain == 'p' || domain == 'c'))) return false;
  return domain == 'u' || domain == 'c' ? x <= 1 : domain != 'm' || x <= largest_mean;
}

}  // namespace
}  // namespace sampling

std::span<const Sampler> samplers() {
  static const auto* const all = new std::vector<Sampler>(sampling::list_samplers());  // Threads may outlive statics.
  return *all;
}

bool lies_in(char domain, const DrawParameter& parameter) {
  if (domain == 'r' || domain == 'i') return true;
  for (std::int64_t i = 0; i < parameter.length; ++i) {
    if (domain == 'k' ? parameter.at<std::int64_t>(i) < 0 : !sampling::is_in(domain, parameter.at<double>(i)))
      return false;
  }
  return true;
}

}  // namespace rp::cpu
