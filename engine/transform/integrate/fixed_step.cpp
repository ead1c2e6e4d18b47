#include "engine/transform/integrate/fixed_step.hpp"

#include <fmt/core.h>

#include <utility>

#include "engine/core/limits.hpp"
#include "engine/transform/integrate/variable.hpp"

namespace fp64sim::integrate {
namespace {

using algebra::applied;
using algebra::make_term;

constexpr Index kTypicalRklPasses = 16;

struct UnknownWithCopies : Unknown {
  std::vector<Variable> temporaries{};
};

// With s stages, RKL2 takes this many of Euler's largest steps at once.
Expression euler_steps_in(const Expression& stages) { return (stages * stages + stages - 2) / 4; }

// The root of the quadratic may have been rounded across a whole number, so its neighbours are tried.
Expression least_rkl2_stages(const Expression& euler_steps) {
  const Expression root = applied(Op::ceil, {(applied(Op::sqrt, {9 + 16 * euler_steps}) - 1) / 2});
  const Expression stages =
      root - (euler_steps <= euler_steps_in(root - 1)) + (euler_steps_in(root) < euler_steps);
  return applied(Op::max, {stages, 2});
}

class FixedStep {
 public:
  FixedStep(Problem& problem, const Integration& integration)
      : problem_(problem), integration_(integration), dt_(time_step(problem)) {
    for (const Unknown& unknown : unknowns_of(problem, integration)) unknowns_.push_back({unknown});
  }

  Stages expand() {
    using Method = Integration::Method;
    const Method method = integration_.method;
    if (method != Method::euler || !integration_.after.empty())
      start_time_ = kept(make_term(term::Time{})).term;
    if (method == Method::euler) shu_osher({}, {});
    if (method == Method::heun) shu_osher({0.5}, {1});
    if (method == Method::ssprk3) shu_osher({0.25, 2.0 / 3}, {0.5, 1});
    if (method == Method::rk4) rk4();
    if (method == Method::rkl2) rkl2();
    if (start_time_) stages_.push_back(Update{.time = start_time_});
    return std::move(stages_);
  }

 private:
  // New values: the unknown's own, then those of its first few temporaries. A null one stays as it is.
  using NewValues = std::vector<Expression>;

  // Each stage is an Euler step, mixed with the starting value: u0 + share * (u + dt u' - u0). That form
  // leaves a steady state exactly as it is, though the shares are rounded.
  void shu_osher(const std::vector<double>& shares, const std::vector<double>& times) {
    if (!shares.empty()) add_temporary("start");
    evaluate(1, [&](const UnknownWithCopies& u) {
      return NewValues{u + dt_ * u.derivative, shares.empty() ? nullptr : u.term};
    });
    for (std::size_t i = 0; i < shares.size(); ++i) {
      evaluate(times[i], [&](const UnknownWithCopies& u) {
        const Expression start = u.temporaries[0];
        return NewValues{start + shares[i] * (u + dt_ * u.derivative - start)};
      });
    }
  }

  void rk4() {
    add_temporary("start");
    add_temporary("sum of derivatives");
    evaluate(0.5, [&](const UnknownWithCopies& u) {
      return NewValues{u + dt_ / 2 * u.derivative, u, u.derivative};
    });
    for (const double time : {0.5, 1.0}) {
      evaluate(time, [&](const UnknownWithCopies& u) {
        return NewValues{u.temporaries[0] + time * dt_ * u.derivative, TermPtr(),
                         u.temporaries[1] + 2 * u.derivative};
      });
    }
    evaluate(1, [&](const UnknownWithCopies& u) {
      return NewValues{u.temporaries[0] + dt_ / 6 * (u.temporaries[1] + u.derivative)};
    });
  }

  // Meyer, Balsara and Aslam (2014). With d(j) = u(j) - u(0), and w = 4 / (s^2 + s - 2):
  //   d(1) = w dt u'(0) / 3
  //   d(j) = mu (d(j-1) + w dt (u'(j-1) - (1 - b(j-1)) u'(0))) + nu d(j-2)
  void rkl2() {
    const Expression stages = rkl2_stages();
    const Expression w = kept(1 / euler_steps_in(stages));
    add_temporary("start");
    add_temporary("first derivative");
    add_temporary("earlier change");
    evaluate(w / 3, [&](const UnknownWithCopies& u) {
      return NewValues{u + w / 3 * dt_ * u.derivative, u, u.derivative, 0};
    });

    const Expression j = kept(1);
    const auto b = [](const Expression& i) {
      return where(i < 3, 1.0 / 3, (i * i + i - 2) / (2 * i * (i + 1)));
    };
    const Expression mu = (2 * j - 1) / j * b(j) / b(j - 1);
    const Expression nu = (1 - j) / j * b(j) / b(j - 2);
    Stages outside = std::exchange(stages_, {});
    stages_.push_back(Update{.scalars = {{std::get<term::ScalarRead>(j.term->node).scalar, (j + 1).term}}});
    evaluate(euler_steps_in(j) / euler_steps_in(stages), [&](const UnknownWithCopies& u) {
      const Expression change = u - u.temporaries[0];
      const Expression rate = u.derivative - (1 - b(j - 1)) * u.temporaries[1];
      const Expression next = nu * u.temporaries[2] + mu * (change + w * dt_ * rate);
      return NewValues{u.temporaries[0] + next, TermPtr(), TermPtr(), change};
    });
    const Expression passes = stages - 1;
    outside.push_back(Loop{.body = std::move(stages_),
                           .count = static_cast<Index>(passes.number().value_or(kTypicalRklPasses)),
                           .passes = passes.term});
    stages_ = std::move(outside);
  }

  Expression rkl2_stages() {
    const Expression euler_dt = kept_unless_number(integration_.euler_dt);
    require(applied(Op::logical_and, {0 < euler_dt, euler_dt < HUGE_VAL}), euler_dt,
            "euler_dt must be finite and positive, but it comes to {}",
            "it is the largest step that the method 'euler' could take");
    Expression stages = kept_unless_number(least_rkl2_stages(dt_ / euler_dt));
    require(stages <= static_cast<double>(limits::kRklStages), dt_ / euler_dt,
            fmt::format("dt is {{:.3g}} times euler_dt, so rkl2 would pass its limit of {} stages",
                        limits::kRklStages),
            "take a smaller dt");
    return stages;
  }

  void require(const Expression& holds, const Expression& shown, const std::string& cause,
               const std::string& hint) {
    const Position& where = integration_.euler_dt_where;
    if (!holds.number()) {
      stages_.push_back(Requirement{holds.term, shown.term, cause, hint, where});
    } else if (holds.number() == 0.0) {
      throw ConfigError(where, fmt::format(fmt::runtime(cause), shown.number().value()), hint);
    }
  }

  // One evaluation of the derivatives. It leaves values that belong to this fraction of the step.
  template <class Rule>
  void evaluate(const Expression& fraction, const Rule& rule) {
    append(stages_, integration_.before);
    append(stages_, integration_.checks);
    Update stage;
    for (const UnknownWithCopies& unknown : unknowns_) {
      const NewValues update = rule(unknown);
      unknown.set(stage, update[0]);
      for (std::size_t i = 1; i < update.size(); ++i) {
        if (update[i].term) unknown.temporaries[i - 1].set(stage, update[i]);
      }
    }
    stages_.push_back(std::move(stage));
    if (start_time_) stages_.push_back(Update{.time = (Expression(start_time_) + fraction * dt_).term});
    append(stages_, integration_.after);
  }

  void add_temporary(std::string_view role) {
    for (UnknownWithCopies& unknown : unknowns_)
      unknown.temporaries.push_back(unknown.companion(problem_, role));
  }

  // The value that this has now, in a scalar.
  Expression kept(const Expression& value) {
    const int scalar = static_cast<int>(problem_.scalars.size());
    problem_.scalars.push_back({.kind = Scalar::Kind::temporary});
    stages_.push_back(Update{.scalars = {{scalar, value.term}}});
    return make_term(term::ScalarRead{scalar});
  }

  Expression kept_unless_number(const Expression& value) { return value.number() ? value : kept(value); }

  Problem& problem_;
  const Integration& integration_;
  Expression dt_;
  TermPtr start_time_;
  std::vector<UnknownWithCopies> unknowns_;
  Stages stages_;
};

}  // namespace

Stages fixed_step(Problem& problem, const Integration& integration) {
  return FixedStep(problem, integration).expand();
}

}  // namespace fp64sim::integrate
