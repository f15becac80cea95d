# What the command needs. All that is missing or too old is named at once.

include(CheckSymbolExists)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# A version is that of the newest thing that dwell uses, which the comment names.
set(linked_modules
    libdw>=0.171 # dwarf_get_units
    libpcre2-8>=10.34 # PCRE2_MATCH_INVALID_UTF
    libsodium>=1.0.14 # sodium_bin2base64
    libelf libzstd libdeflate libedit jansson liblzma)
if(processor STREQUAL "aarch64")
  list(APPEND linked_modules capstone>=4 libdw>=0.182) # DW_CFA_AARCH64_negate_ra_state
endif()
# These are loaded on first use, or compiled in.
set(header_modules
    libcurl>=7.81 # the oldest that is tested
    libmicrohttpd>=0.9.71 # enum MHD_Result
    libxxhash>=0.8 # XXH3
    libdebuginfod)

set(missing)
foreach(module ${linked_modules} ${header_modules})
  string(REPLACE ">=" " >= " module ${module})
  execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --exists ${module} RESULT_VARIABLE is_missing)
  if(is_missing)
    list(APPEND missing ${module})
  endif()
endforeach()

# A check's result is cached. One that failed is forgotten, so that it is made again.
macro(need_symbol name symbol header)
  check_symbol_exists(${symbol} ${header} has_${symbol})
  if(NOT has_${symbol})
    unset(has_${symbol} CACHE)
    list(APPEND missing ${name})
  endif()
endmacro()
set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
if(NOT DWELL_PORTABLE)
  need_symbol("glibc >= 2.35" _dl_find_object dlfcn.h)
endif()
if(processor STREQUAL "x86_64")
  set(decoder Zydis)
  set(CMAKE_REQUIRED_LIBRARIES Zydis)
  need_symbol("Zydis >= 4.0" ZydisDecoderDecodeFull Zydis/Zydis.h)
  unset(CMAKE_REQUIRED_LIBRARIES)
endif()
find_library(libiberty iberty)
if(NOT libiberty)
  list(APPEND missing libiberty)
endif()

if(missing)
  list(JOIN missing "\n " missing)
  message(FATAL_ERROR "dwell needs these libraries, with their headers:\n ${missing}")
endif()
pkg_check_modules(dependencies REQUIRED IMPORTED_TARGET ${linked_modules})
pkg_check_modules(headers_only REQUIRED ${header_modules})
