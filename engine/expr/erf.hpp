// The error function, for the host and for the CPU's kernels. SLEEF's changed its bits between releases.
#ifndef FP64SIM_ERF
#define FP64SIM_ERF

namespace fp64sim {

// T is a double or a vector of them. Both polynomials are least-squares fits at Chebyshev nodes, weighted by
// their effect on erf, with the highest power first. The result is within 1.5 units of the last place.
template <class T, class Fma, class Exp>
inline T error_function(T x, Fma fma, Exp exp) {
  // erf(x) / x - 1 in powers of x^2, for |x| < 1.
  constexpr double kNear[] = {-7.78307210323148e-10,  1.371262884213081e-08,  -1.6206608362519616e-07,
                              1.644715486875398e-06,  -1.492471250956397e-05, 0.00012055293465216581,
                              -0.0008548325919651171, 0.005223977605729029,   -0.026866170643026575,
                              0.11283791670943219,    -0.3761263890318347,    0.12837916709551256};
  // log(1 - erf(x)) in powers of x - 1, up to x = 6, where erf has rounded to 1.
  constexpr double kFar[] = {-4.777868193629692e-12, 1.175248747945091e-10,  -1.302517876636211e-09,
                             8.428840989774714e-09,  -3.307166037807536e-08, 5.722781889644445e-08,
                             2.061713411258049e-07,  -2.133619018283491e-06, 9.672840880741338e-06,
                             -2.719984622185938e-05, 2.6296657323548108e-05, 0.00023731637386231882,
                             -0.001977901221087022,  0.010033825184679004,   -0.04156109802630228,
                             -0.8431072563592932,    -2.6389675142347806,    -1.8496055099332482};
  const auto polynomial = [&](const auto& coefficients, T at) {
    T sum{};
    for (const double coefficient : coefficients) sum = fma(sum, at, T{} + coefficient);
    return sum;
  };

  const T size = x < 0.0 ? -x : x;
  const T near = fma(x, polynomial(kNear, x * x), x);
  const T far = 1.0 - exp(polynomial(kFar, size > 6.0 ? T{} + 5.0 : size - 1.0));
  return size >= 1.0 ? (x < 0.0 ? -far : far) : near;
}

}  // namespace fp64sim

#endif
