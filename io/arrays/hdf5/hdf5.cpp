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
  struct Found {
    std::string cause = "HDF5 failed";
    bool is_of_content = false;  // with too little memory, HDF5 cannot even say what failed
  } found;
  const auto look = [](unsigned depth, const H5E_error2_t* error, void* data) -> herr_t {
    Found& so_far = *static_cast<Found*>(data);
    const hid_t part = error->maj_num, fault = error->min_num;
    if (depth == 0) {
      if (error->desc != nullptr) so_far.cause = error->desc;
      // So HDF5 refuses a file that the system will not open, or that is open already in another way.
      const bool is_of_opening = part == H5E_FILE && (fault == H5E_CANTOPENFILE || fault == H5E_CANTINIT);
      so_far.is_of_content = !is_of_opening && part != H5E_IO && part != H5E_RESOURCE &&
                             so_far.cause.find("errno = ") == std::string::npos;
    }
    if (fault == H5E_CANTALLOC || fault == H5E_NOSPACE || fault == H5E_CANTLOCKFILE)
      so_far.is_of_content = false;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, look, &found);
  throw Failure(found.cause, found.is_of_content);
}

Handle file_access() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_file_locking(access, false, true));
  return access;
}

}  // namespace fp64sim::hdf5
