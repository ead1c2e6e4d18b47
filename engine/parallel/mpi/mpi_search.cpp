#include "engine/parallel/mpi/mpi_search.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"
#include "engine/core/installation.hpp"
#include "engine/parallel/launcher.hpp"

namespace fp64sim::mpi {
namespace {

namespace fs = std::filesystem;

std::vector<Library> libraries_in_process() {
  std::vector<Library> found;
  for (const std::string& path : loaded_libraries()) {
    if (!path.empty() && !fs::path(path).filename().string().starts_with("libmpi")) continue;
    void* opened = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (opened == nullptr) continue;
    if (const auto family = family_of(opened)) found.emplace_back(opened, *family);
  }
  return found;
}

// Those that can work under this launcher, the likelier first.
std::vector<Family> families_for_launcher() {
  switch (launcher::kind()) {
    case launcher::Kind::open_mpi:
      return {Family::open_mpi};
    case launcher::Kind::mpich:
      return {Family::mpich};
    case launcher::Kind::pmi:
      return {Family::mpich, Family::open_mpi};
    default:
      return {Family::open_mpi, Family::mpich};
  }
}

std::vector<std::string> file_names(Family family) {
  if (family == Family::open_mpi) return {"libmpi.so.40", "libmpi_ibm.so.3", "libmpi.so"};
  return {"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi.so"};
}

// A library belongs with its own mpirun. Under any other launcher the site's comes before one from pip, since
// it knows the network. The empty path stands for the system's folders.
std::vector<fs::path> folders_to_search() {
  std::vector<fs::path> from_pip;  // PREFIX/lib, of each PREFIX/lib/python3.N/site-packages
  for (const fs::path& packages : installation().package_folders) {
    if (packages.string().ends_with("-packages")) from_pip.push_back(packages.parent_path().parent_path());
  }
  std::error_code absent;
  fs::path program = launcher::program();
  for (const fs::path& folder : folders_from_environment("PATH")) {
    const auto is_beside = [&](const fs::path& lib) { return equivalent(lib, folder / "../lib", absent); };
    if (program.empty() && std::ranges::none_of(from_pip, is_beside))
      program = canonical(folder / "mpiexec", absent);
  }

  std::vector<fs::path> folders = folders_from_environment("LD_LIBRARY_PATH");
  for (const char* name : {"lib", "lib64", "lib/release"}) {
    if (!program.empty()) folders.push_back(program.parent_path().parent_path() / name);
  }
  folders.emplace_back();
  folders.insert(folders.end(), from_pip.begin(), from_pip.end());
  return folders;
}

// Open MPI's own plug-ins need its symbols to be global.
Library make_global(const fs::path& path, Family family) {
  return {dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL), family};
}

Library named_library(const char* path) {
  void* opened = dlopen(path, RTLD_LAZY);
  const std::string hint =
      "set it to the libmpi.so of Open MPI, of MPICH or of a relative, or leave it unset";
  if (opened == nullptr) throw MachineError(fmt::format("cannot load FP64SIM_MPI ({})", dlerror()), hint);
  if (const auto family = family_of(opened)) return make_global(path, *family);
  throw MachineError(fmt::format("FP64SIM_MPI is {}, which is no MPI library that fp64sim knows", path),
                     hint);
}

MachineError none_found(const std::vector<Family>& families, const std::string& failure) {
  const bool suits_pip = std::ranges::count(families, Family::mpich) > 0;
  const char* kind = families.size() > 1 ? "MPI" : (suits_pip ? "MPICH" : "Open MPI");
  return MachineError(
      failure.empty() ? fmt::format("no {} library was found", kind)
                      : fmt::format("the {} library cannot be loaded ({})", kind, failure),
      fmt::format("load the site's module for it, or name its libmpi.so in FP64SIM_MPI{}. On one node, "
                  "--ranks N needs no MPI and no launcher",
                  suits_pip ? ", or `pip install mpich`" : ""));
}

Library search() {
  if (const char* path = std::getenv("FP64SIM_MPI"); path != nullptr && *path != '\0')
    return named_library(path);
  // As with a parallel HDF5. A second library would have its calls taken by this one.
  if (const std::vector<Library> linked = libraries_in_process(); !linked.empty()) return linked.front();

  const std::vector<Family> families = families_for_launcher();
  std::string failure;
  for (const fs::path& folder : folders_to_search()) {
    for (const Family family : families) {
      for (const std::string& name : file_names(family)) {
        const fs::path path = folder / name;
        void* opened = dlopen(path.c_str(), RTLD_LAZY);
        if (opened != nullptr && family_of(opened) == family) return make_global(path, family);
        if (opened != nullptr) dlclose(opened);
        // The name with no version may be a script for the linker.
        if (std::error_code absent; opened == nullptr && failure.empty() && name != "libmpi.so" &&
                                    path.has_parent_path() && exists(path, absent))
          failure = dlerror();
      }
    }
    if (!failure.empty()) break;  // another library might start, but would not be the one that was meant
  }
  throw none_found(families, failure);
}

}  // namespace

const Library& library_for_launcher() {
  static const Library found = search();
  return found;
}

Library running_library() {
  for (const Library& library : libraries_in_process()) {
    if (library.is_running()) return library;
  }
  throw ConfigError("a communicator was given, but MPI is not running",
                    "start MPI first, with a shared library of Open MPI, of MPICH or of a relative");
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* loaded, std::size_t, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(loaded->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

}  // namespace fp64sim::mpi
