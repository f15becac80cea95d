cmake_minimum_required(VERSION 3.21)

file(STRINGS include/dwell.h version_line REGEX "define DWELL_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(dwell VERSION ${version} LANGUAGES C DESCRIPTION "Profiler and tracer for Linux")

option(DWELL_BUILD_COMMAND "Build the dwell command, and not just the library" ${PROJECT_IS_TOP_LEVEL})
option(DWELL_BUILD_TESTS "Build the unit tests" OFF)
option(DWELL_WERROR "Make warnings errors, as ./dev test does" OFF)
option(DWELL_SANITIZE "Build the command and unit tests with ASan and UBSan" OFF)
option(DWELL_PORTABLE "Build for the tarball: see cmake/portable.cmake" OFF)
option(DWELL_FUZZ "Build tests/fuzz for libFuzzer, with clang" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(processor ${CMAKE_SYSTEM_PROCESSOR})
set(known_processors x86_64 aarch64)
if(NOT processor IN_LIST known_processors)
  message(FATAL_ERROR "dwell is for x86-64 and aarch64, and this is ${processor}")
endif()

# The C files that the patterns match, but for those that are named for another processor.
function(find_sources variable)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(others ${known_processors})
  list(REMOVE_ITEM others ${processor})
  list(JOIN others "|" others)
  list(FILTER found EXCLUDE REGEX "(${others})[^/]*$")
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# For code that runs inside other people's programs. Its stubs are no branch targets, and libgcc's
# helpers for atomics would need libc.
if(processor STREQUAL "aarch64")
  set(hook_options -mbranch-protection=none -mno-outline-atomics)
endif()

include(GNUInstallDirs)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-fsigned-char -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
# A newer compiler's warning must not stop a user's build.
if(DWELL_WERROR)
  add_compile_options(-Werror)
endif()
include_directories(include src)

# The build tree is laid out as an installed one, so the command finds its libraries in both.
set(private_libdir ${CMAKE_INSTALL_LIBDIR}/dwell)
file(RELATIVE_PATH private_libdir_from_bin ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_FULL_LIBDIR}/dwell)

if(DWELL_PORTABLE)
  include(cmake/portable.cmake)
endif()
include(cmake/library.cmake)
if(DWELL_BUILD_COMMAND OR DWELL_PORTABLE)
  include(cmake/preloaded.cmake)
endif()
if(DWELL_BUILD_COMMAND)
  include(cmake/gate.cmake)
  include(cmake/command.cmake)
  include(cmake/package.cmake)
endif()
if(DWELL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
endif()
