#include "io/arrays/hdf5/hdf5.hpp"

#include <mutex>
#include <string>

namespace fp64sim::hdf5 {
namespace {

std::recursive_mutex library_mutex;
bool owns_process = false;

}  // namespace

void take_over_process() {
  H5dont_atexit();  // closing a file whose writes failed crashes the process
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  owns_process = true;
}

bool has_taken_over_process() { return owns_process; }

Lock::Lock() {
  library_mutex.lock();
  H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Lock::~Lock() {
  H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
  library_mutex.unlock();
}

void throw_last_error() {
  std::string cause = "HDF5 failed";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  throw Failure(cause);
}

Handle file_access() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_file_locking(access, false, true));
  return access;
}

}  // namespace fp64sim::hdf5
