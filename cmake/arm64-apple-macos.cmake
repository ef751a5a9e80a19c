# A toolchain file: builds for macOS on arm64 with Debian's clang and lld. scripts/wheel-macos puts
# the SDK together, and passes its folder as CMAKE_OSX_SYSROOT.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 23)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_OSX_DEPLOYMENT_TARGET 14.0 CACHE STRING "")
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_C_COMPILER_TARGET arm64-apple-macos)
set(CMAKE_CXX_COMPILER_TARGET arm64-apple-macos)
set(CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool-22 CACHE FILEPATH "")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -fuse-ld=lld)
set(CMAKE_EXE_LINKER_FLAGS_INIT -fuse-ld=lld)

# A function that is newer than the deployment target would be missing when the library is opened.
set(CMAKE_CXX_FLAGS_INIT "-Werror=unguarded-availability-new")
# These headers come without libc++'s __config_site. This is that of the library in macOS.
foreach(setting
    ABI_NAMESPACE=__1 ABI_VERSION=1 HAS_MUSL_LIBC=0 PSTL_BACKEND_SERIAL
    HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE
    ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE
    HAS_FILESYSTEM HAS_LOCALIZATION HAS_MONOTONIC_CLOCK HAS_RANDOM_DEVICE HAS_TERMINAL HAS_THREADS
    HAS_UNICODE HAS_VENDOR_AVAILABILITY_ANNOTATIONS HAS_WIDE_CHARACTERS)
  string(APPEND CMAKE_CXX_FLAGS_INIT " -D_LIBCPP_${setting}")
endforeach()
