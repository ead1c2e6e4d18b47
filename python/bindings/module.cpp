// fp64sim._core: the library's public interface as it is. python/fp64sim gives it Python's manners.
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <omp.h>

#include <algorithm>

#include "app/command.hpp"
#include "fp64sim/fp64sim.hpp"
#include "library/program.hpp"
#include "library/wording.hpp"
#include "python/bindings/arrays.hpp"
#include "python/bindings/calls.hpp"

namespace fp64sim::python {
namespace {

namespace nb = nanobind;

using Path = std::filesystem::path;
using Inputs = std::map<std::string, Input>;
using Names = std::vector<std::string>;
using Texts = std::map<std::string, std::string>;

nb::dict to_numpy(const Gradients& gradients) {
  nb::dict arrays;
  for (const auto& [name, array] : gradients) arrays[name.c_str()] = to_python(array);
  return arrays;
}

// Changes, with the arrays that they point into.
struct HeldChanges {
  HeldChanges(std::vector<std::string> set, const Inputs& fields, const Inputs& arrays,
              const Texts& field_files)
      : changes{.set = std::move(set), .field_files = field_files}, held{fields, arrays} {
    for (const auto& [name, array] : fields) changes.fields[name] = view_of(array);
    for (const auto& [name, array] : arrays) changes.arrays[name] = view_of(array);
  }

  Changes changes;
  std::array<Inputs, 2> held;
};

void bind_arguments(nb::module_& module) {
  nb::class_<Yaml>(module, "Yaml")
      .def(nb::init<Path, std::optional<std::string>>(), nb::arg(), nb::arg().none());
  nb::class_<AxisLabel>(module, "AxisLabel").def(nb::init<std::string, Texts, std::vector<double>, int>());
  nb::class_<HeldChanges>(module, "Changes")
      .def(nb::init<std::vector<std::string>, const Inputs&, const Inputs&, const Texts&>());
  nb::class_<Options>(module, "Options")
      .def("__init__", [](Options* options,
                          bool shows_progress) { add_callbacks(*new (options) Options(), shows_progress); })
      .def_rw("backend", &Options::backend)
      .def_rw("devices", &Options::devices)
      .def_rw("ranks", &Options::ranks)
      .def_rw("threads", &Options::threads)
      .def_rw("decomposition", &Options::decomposition)
      .def_rw("communicator", &Options::communicator);
  nb::class_<FolderOptions>(module, "FolderOptions")
      .def(nb::init<>())
      .def_rw("out", &FolderOptions::out)
      .def_rw("fresh", &FolderOptions::fresh)
      .def_rw("restart", &FolderOptions::restart)
      .def_rw("walltime_seconds", &FolderOptions::walltime_seconds);
  nb::class_<ConvOptions>(module, "ConvOptions")
      .def(nb::init<>())
      .def_rw("padding", &ConvOptions::padding)
      .def_rw("center", &ConvOptions::center)
      .def_rw("strides", &ConvOptions::strides)
      .def_rw("dilations", &ConvOptions::dilations)
      .def_rw("layout", &ConvOptions::layout)
      .def_rw("axes", &ConvOptions::axes)
      .def_rw("groups", &ConvOptions::groups)
      .def_rw("transpose", &ConvOptions::transpose)
      .def_rw("output_padding", &ConvOptions::output_padding)
      .def_rw("boundary", &ConvOptions::boundary)
      .def_rw("flip", &ConvOptions::flip)
      .def_rw("method", &ConvOptions::method)
      .def_rw("memory", &ConvOptions::memory)
      .def_rw("dtype", &ConvOptions::dtype);
}

template <class Holder>
void bind_fields(nb::class_<Holder>& type) {
  type.def_prop_ro("step", &Holder::step)
      .def_prop_ro("time", &Holder::time)
      .def("field_names", &Holder::field_names)
      .def("scalar_names", &Holder::scalar_names)
      .def("scalar", &Holder::scalar)
      .def("past_levels", &Holder::past_levels)
      .def("field", [](Holder& holder, std::string_view name, int level) {
        return to_python(without_gil([&] { return holder.field(name, level); }));
      });
}

template <class Holder>
void bind_tables(nb::class_<Holder>& type) {
  type.def("monitor_names", &Holder::monitor_names)
      .def("probe_names", &Holder::probe_names)
      .def("profile_names", &Holder::profile_names)
      .def("monitor", &Holder::monitor)
      .def("probe", &Holder::probe)
      .def("profile", &Holder::profile);
}

void bind_simulation(nb::module_& module) {
  nb::class_<Simulation::Origin>(module, "Origin")
      .def("keys_under", &Simulation::Origin::keys_under)
      .def("lacks_assignments", &Simulation::Origin::lacks_assignments)
      .def("is_same", &Simulation::Origin::operator==);
  nb::class_<Simulation> type(module, "Simulation");
  bind_fields(type);
  bind_tables(type);
  type.def("__init__",
           [](Simulation* place, const Yaml& config, const HeldChanges& given, const Options& options) {
             new (place) Simulation(without_gil([&] { return Simulation(config, given.changes, options); }));
           })
      .def("advance", [](Simulation& self, std::int64_t steps) { without_gil([&] { self.advance(steps); }); })
      .def("run", [](Simulation& self) { without_gil([&] { self.run(); }); })
      .def("reset", [](Simulation& self,
                       const HeldChanges& given) { without_gil([&] { self.reset(given.changes); }); })
      .def(
          "gradient",
          [](Simulation& self, const std::optional<std::string>& of, const std::optional<Names>& wrt) {
            const Simulation::ValueAndGradients found = without_gil([&] { return self.gradient(of, wrt); });
            return std::pair(found.value, to_numpy(found.gradients));
          },
          nb::arg().none(), nb::arg().none())
      .def("vjp",
           [](Simulation& self, const Names& wrt, const Inputs& fields, const Inputs& probes,
              const std::map<std::string, double>& scalars) {
             Simulation::Cotangents given{.scalars = scalars};
             for (const auto& [name, array] : fields) given.fields[name] = view_of(array);
             for (const auto& [name, array] : probes) given.probes[name] = view_of(array);
             return to_numpy(without_gil([&] { return self.vjp(wrt, given); }));
           })
      .def("run_for_vjp",
           [](Simulation& self, const Names& wrt, const Names& fields, const Names& probes,
              const Names& scalars) {
             without_gil([&] { self.run_for_vjp(wrt, {fields, probes, scalars}); });
           })
      .def("origin", &Simulation::origin)
      .def("reset_from",
           [](Simulation& self, const Simulation::Origin& origin, const HeldChanges& given) {
             without_gil([&] { self.reset_from(origin, given.changes); });
           })
      .def("to_bytes",
           [](Simulation& self) {
             const std::string bytes = without_gil([&] { return self.to_bytes(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, const Options& options) {
                    const std::string_view view(bytes.c_str(), bytes.size());
                    return without_gil([&] { return Simulation::from_bytes(view, options); });
                  })
      .def("params", &Simulation::params)
      .def("save", [](Simulation& self, const Path& file) { without_gil([&] { self.save(file); }); })
      .def_prop_ro("finished", &Simulation::finished)
      .def("set_field", [](Simulation& self, std::string_view name, const Input& values,
                           int level) { without_gil([&] { self.set_field(name, view_of(values), level); }); })
      .def("field_on_device",
           [](Simulation& self, std::string_view name, int level) {
             return to_python(without_gil([&] { return self.field_on_device(name, level); }));
           })
      .def("set_scalar", [](Simulation& self, std::string_view name,
                            double value) { without_gil([&] { self.set_scalar(name, value); }); })
      .def("local", [](Simulation& self, std::string_view name) {
        const Simulation::Block block = without_gil([&] { return self.local(name); });
        return std::pair(to_python(block.values), block.first_cell);
      });
}

void bind_results(nb::module_& module) {
  nb::class_<Series>(module, "Series")
      .def_ro("steps", &Series::steps)
      .def_ro("times", &Series::times)
      .def_prop_ro("values", [](const Series& series) { return to_python(series.values); });
  nb::class_<SavedState> state(module, "SavedState");
  bind_fields(state);
  nb::class_<Results> results(module, "Results");
  bind_tables(results);
  results.def(nb::init<const Path&>(), nb::call_guard<nb::gil_scoped_release>())
      .def_prop_ro("folder", &Results::folder)
      .def_prop_ro("summary", &Results::summary)
      .def("last_state", &Results::last_state)
      .def("gradient",
           [](const Results& self) { return to_numpy(without_gil([&] { return self.gradient(); })); })
      .def("snapshot_steps", &Results::snapshot_steps)
      .def("snapshot", &Results::snapshot, nb::call_guard<nb::gil_scoped_release>());
}

void bind_functions(nb::module_& module) {
  module.def("version", version);
  module.def("parse_duration", wording::seconds_in);
  module.def("run", [](const Yaml& config, const FolderOptions& folder, const HeldChanges& given,
                       const Options& options) {
    return without_gil([&] { return run(config, folder, given.changes, options); });
  });
  module.def("convolve", [](const Input& input, const Input& weights, const std::vector<Input>& bias,
                            ConvOptions conv, const Options& options) {
    if (!bias.empty()) conv.bias = view_of(bias.front());
    return to_python(without_gil([&] { return convolve(view_of(input), view_of(weights), conv, options); }));
  });
  module.def("convolve_into", [](const Output& out, const Input& input, const Input& weights,
                                 const std::vector<Input>& bias, ConvOptions conv, const Options& options) {
    if (!bias.empty()) conv.bias = view_of(bias.front());
    without_gil([&] { convolve_into(view_of(out), view_of(input), view_of(weights), conv, options); });
  });
  module.def("convolved_shape", convolved_shape);
  module.def("convolve_gradients",
             [](const Input& input, const Input& weights, const Input& cotangent,
                const std::array<bool, 3>& wanted, const ConvOptions& conv, const Options& options) {
               const ConvGradients found = without_gil([&] {
                 return convolve_gradients(view_of(input), view_of(weights), view_of(cotangent), conv,
                                           {wanted[0], wanted[1], wanted[2]}, options);
               });
               const auto array = [](const std::optional<NdArray>& each) {
                 return each ? to_python(*each) : nb::none();
               };
               return nb::make_tuple(array(found.input), array(found.weights), array(found.bias));
             });
  module.def("set_package_folders", set_package_folders);
  module.def("run_command_line", [](const std::vector<Path>& words) {  // as paths, they may hold any bytes
    set_command_path(words.front());
    std::vector<std::string> texts(words.begin(), words.end());
    std::vector<char*> argv(texts.size() + 1);
    std::ranges::transform(texts, argv.begin(), [](std::string& text) { return text.data(); });
    return run_command_line(static_cast<int>(texts.size()), argv.data());
  });
  module.def("end_idle_threads", [] { omp_pause_resource_all(omp_pause_soft); });
}

}  // namespace
}  // namespace fp64sim::python

NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(
      false);  // they would be about objects that the user's program keeps until its end
  fp64sim::python::translate_errors();
  fp64sim::python::bind_arrays(module);
  fp64sim::python::bind_arguments(module);
  fp64sim::python::bind_results(module);
  fp64sim::python::bind_simulation(module);
  fp64sim::python::bind_functions(module);
}
