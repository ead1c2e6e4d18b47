// Ownership and errors for HDF5's C interface.
#pragma once

#include <hdf5.h>

#include <stdexcept>
#include <utility>

namespace fp64sim::hdf5 {

// The library's own words. The caller knows which file it was, and whose fault.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Call before any other use of the library: it then neither prints errors nor closes files at exit.
void initialize();

[[noreturn]] void throw_last_error();

template <class Status>
Status check(Status status) {
  if (status < 0) throw_last_error();
  return status;
}

// Owns an identifier of any kind.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(check(id)) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

// The properties to open or create any file with. They leave out HDF5's locks, which many cluster file
// systems lack, and which would let a reader of a run's files make the run fail.
Handle file_access();

}  // namespace fp64sim::hdf5
