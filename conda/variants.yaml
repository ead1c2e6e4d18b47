python: ["3.12"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"] # the oldest glibc that the package runs on; memfd_create needs 2.27
