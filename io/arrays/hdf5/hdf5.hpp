// Ownership and errors for HDF5's C interface.
#pragma once

#include <hdf5.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace fp64sim::hdf5 {

// The library's own words. The caller knows which file it was, and whose fault.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& cause, bool is_of_content = true)
      : std::runtime_error(cause), is_of_content_(is_of_content) {}

  // What was read makes no sense. Any other failure may pass, as one of the system or for lack of memory.
  bool is_of_content() const { return is_of_content_; }

 private:
  bool is_of_content_;
};

// For a program's `main`, before any other use of HDF5. HDF5 then closes no files at exit, and a virtual
// dataset in many files may raise the process's limit on open files.
void take_over_process();
bool has_taken_over_process();

// HDF5 is not thread-safe, so all calls to it are made while one of these lives. It also keeps HDF5 from
// printing errors meanwhile. They may nest.
class Lock {
 public:
  Lock();
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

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
    if (id_ < 0) return;
    const Lock lock;
    H5Idec_ref(id_);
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
