# find_package(orclink) defines the target orclink::orclink, which brings tvm-ffi with it.
#
# That is tvm_ffi::shared if the project has found it already. Otherwise it is the tvm_ffi folder
# of a Python environment: ORCLINK_TVM_FFI_ROOT, else the one beside orclink, else Python's.
if(TARGET orclink::orclink)
  return()
endif()

get_filename_component(_orclink_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(_orclink_includes "${_orclink_root}/include")
set(_orclink_ffi_file libtvm_ffi.so)
if(WIN32)
  set(_orclink_ffi_file tvm_ffi.lib)
elseif(APPLE)
  set(_orclink_ffi_file libtvm_ffi.dylib)
endif()

if(TARGET tvm_ffi::shared)
  set(_orclink_ffi_library tvm_ffi::shared)
else()
  if(ORCLINK_TVM_FFI_ROOT)
    set(_orclink_ffi_root "${ORCLINK_TVM_FFI_ROOT}")
  elseif(EXISTS "${_orclink_root}/../tvm_ffi/lib/${_orclink_ffi_file}")
    get_filename_component(_orclink_ffi_root "${_orclink_root}/../tvm_ffi" ABSOLUTE)
  else()
    find_package(Python QUIET COMPONENTS Interpreter)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c
        "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
      OUTPUT_VARIABLE _orclink_ffi_root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  set(_orclink_ffi_library "${_orclink_ffi_root}/lib/${_orclink_ffi_file}")
  if(NOT _orclink_ffi_root OR NOT EXISTS "${_orclink_ffi_library}")
    set(orclink_FOUND FALSE)
    set(orclink_NOT_FOUND_MESSAGE
      "${_orclink_ffi_file} is missing: set ORCLINK_TVM_FFI_ROOT to apache-tvm-ffi's tvm_ffi folder")
    return()
  endif()
  list(APPEND _orclink_includes "${_orclink_ffi_root}/include")
endif()

add_library(orclink::orclink SHARED IMPORTED)
set_target_properties(orclink::orclink PROPERTIES
  IMPORTED_LOCATION "${_orclink_root}/lib/liborclink.so"
  IMPORTED_SONAME liborclink.so
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_orclink_includes}"
  INTERFACE_LINK_LIBRARIES "${_orclink_ffi_library}")
if(WIN32)
  set_target_properties(orclink::orclink PROPERTIES
    IMPORTED_LOCATION "${_orclink_root}/lib/orclink.dll"
    IMPORTED_IMPLIB "${_orclink_root}/lib/orclink.lib")
elseif(APPLE)
  set_target_properties(orclink::orclink PROPERTIES
    IMPORTED_LOCATION "${_orclink_root}/lib/liborclink.dylib"
    IMPORTED_SONAME @rpath/liborclink.dylib)
endif()
