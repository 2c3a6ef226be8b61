// The coefficients of the Adams and the backward differentiation formulas, for a history in Nordsieck's form.
#pragma once

#include <array>
#include <cstddef>

namespace rp::ode {

struct Formula {
  static constexpr int most_order = 12;

  std::array<double, most_order + 1> weights{};  // Of a step's correction, in each row of the history.
  // What a norm is divided by to give the error at the order below, at this one, and at the one above.
  double below = 0;
  double own = 0;
  double above = 0;
};

using Formulas = std::array<Formula, Formula::most_order + 2>;  // By order.

// Multiplies a polynomial of degree `degree` by x + root.
constexpr void add_root(std::array<double, Formula::most_order + 1>& polynomial, int degree, double root) {
  for (int i = degree + 1; i > 0; --i) polynomial[i] = polynomial[i - 1] + root * polynomial[i];
  polynomial[0] *= root;
}

// Those of order q come from integrals of (x + 1) ... (x + q - 1) from -1 to 0.
inline constexpr Formulas adams_formulas = [] {
  Formulas formulas{};
  formulas[1] = {{1, 1}, 0, 2};
  formulas[2].below = 1;
  std::array<double, Formula::most_order + 1> polynomial{1};
  double scale = 1;  // One over a factorial.
  for (int order = 2; order <= Formula::most_order; ++order) {
    add_root(polynomial, order - 2, order - 1);
    Formula& formula = formulas[order];
    double area = 0;
    double moment = 0;
    for (int i = 0; i < order; ++i) {
      const double term = i % 2 == 0 ? polynomial[i] : -polynomial[i];
      area += term / (i + 1);
      moment += term / (i + 2);
      formula.weights[i + 1] = i == 0 ? 1 : scale * polynomial[i] / (i + 1);
    }
    formula.weights[0] = area * scale;
    scale /= order;
    formulas[order - 1].above = formula.own = 1 / (scale * moment);
    formulas[order + 1].below = formula.own * scale / (order + 1);
  }
  return formulas;
}();

inline constexpr int most_backward_order = 5;

// Those of order q come from (x + 1) ... (x + q).
inline constexpr Formulas backward_formulas = [] {
  Formulas formulas{};
  std::array<double, Formula::most_order + 1> polynomial{1};
  double scale = 1;
  for (int order = 1; order <= most_backward_order; ++order) {
    add_root(polynomial, order - 1, order);
    Formula& formula = formulas[order];
    for (int i = 0; i <= order; ++i) formula.weights[i] = polynomial[i] / polynomial[1];
    formula.below = scale;
    formula.own = (order + 1) / formula.weights[0];
    formula.above = (order + 2) / formula.weights[0];
    scale /= order;
  }
  return formulas;
}();

// By order, the most that a step of Adams's method times the Lipschitz constant may be.
inline constexpr std::array<double, Formula::most_order + 1> adams_stability{0,   0.5,  0.575, 0.55,  0.45, 0.35, 0.25,
                                                                             0.2, 0.15, 0.1,   0.075, 0.05, 0.025};

}  // namespace rp::ode
