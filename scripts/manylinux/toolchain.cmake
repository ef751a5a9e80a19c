# A toolchain file for what scripts/manylinux/set-up installs. MANYLINUX_CPU names the CPU.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MANYLINUX_CPU)
cmake_path(SET folder NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../build/manylinux/${MANYLINUX_CPU}")
set(triple ${MANYLINUX_CPU}-conda-linux-gnu)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${MANYLINUX_CPU})
set(CMAKE_C_COMPILER "${folder}/toolchain/bin/${triple}-gcc")
set(CMAKE_CXX_COMPILER "${folder}/toolchain/bin/${triple}-g++")
foreach(kind EXE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "\"-L${folder}/old-libstdc++\"")
endforeach()

set(CMAKE_FIND_ROOT_PATH "${folder}/toolchain/${triple}/sysroot")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
