# Linux: ELF objects, and glibc. A cross build sets LLVM_DIR and ORCLINK_TVM_FFI_ROOT.
set(host_source "${PROJECT_SOURCE_DIR}/src/os/linux/cpu/${CMAKE_SYSTEM_PROCESSOR}.cc")
if(NOT EXISTS "${host_source}")
  message(FATAL_ERROR "orclink does not support Linux on ${CMAKE_SYSTEM_PROCESSOR}")
endif()
add_folders(orclink_loader format/elf os/posix os/linux)
target_sources(orclink_loader PRIVATE "${host_source}")
target_compile_options(orclink_loader PUBLIC
  $<$<CONFIG:Release>:-O2>  # -O3 is no faster, and half as large again.
  -Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections -fno-plt)

# LLVM demangles names. The zlib and zstd that it brings decompress debug sections.
ask_python(LLVM_DIR "import mlc_llvm_static as llvm; print(llvm.get_cmake_dir())")
cmake_path(SET llvm_prefix NORMALIZE "${LLVM_DIR}/../../..")
list(PREPEND CMAKE_PREFIX_PATH "${llvm_prefix}")
list(PREPEND CMAKE_FIND_ROOT_PATH "${llvm_prefix}")
find_package(LLVM REQUIRED CONFIG PATHS "${LLVM_DIR}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
get_target_property(llvm_library_type LLVMDemangle TYPE)
if(NOT llvm_library_type STREQUAL "STATIC_LIBRARY")
  message(FATAL_ERROR "orclink needs a static LLVM, which it hides from the process")
endif()
target_include_directories(orclink_loader SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
# LLVM's headers must agree with its libraries, which are built without assertions.
target_compile_definitions(orclink_loader PUBLIC NDEBUG)
target_link_libraries(orclink_loader PUBLIC LLVMDemangle ZLIB::ZLIB zstd::libzstd_static dl pthread)
install(DIRECTORY "${LLVM_INSTALL_PREFIX}/../licenses/" DESTINATION licenses OPTIONAL)

add_library(orclink_tvm_ffi SHARED IMPORTED)
set_target_properties(orclink_tvm_ffi PROPERTIES
  IMPORTED_LOCATION "${ORCLINK_TVM_FFI_ROOT}/lib/libtvm_ffi.so"
  INTERFACE_INCLUDE_DIRECTORIES "${ORCLINK_TVM_FFI_ROOT}/include")

# The compiler's helpers, for machines that have no compiler.
execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-libgcc-file-name
  OUTPUT_VARIABLE libgcc OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${CMAKE_OBJCOPY}" --strip-debug --enable-deterministic-archives
  "${libgcc}" "${PROJECT_BINARY_DIR}/helpers.a" COMMAND_ERROR_IS_FATAL ANY)
install(FILES "${PROJECT_BINARY_DIR}/helpers.a" DESTINATION lib/helpers RENAME libgcc.a)
install(FILES cmake/libgcc-notice.txt DESTINATION licenses)

foreach(library orclink orclink_core)
  target_link_options(${library} PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map"
    "LINKER:--as-needed,--gc-sections,-Bsymbolic,-z,defs"
    # Or ld keeps whatever a shared library also defines, and opening ours binds all that it uses.
    "LINKER:--exclude-libs,ALL"
    # Exit, fork and thread handlers point into this library.
    "LINKER:-z,nodelete")
  set_target_properties(${library} PROPERTIES LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/exports.map")
endforeach()
set_target_properties(orclink PROPERTIES INSTALL_RPATH "$ORIGIN/../../tvm_ffi/lib")
