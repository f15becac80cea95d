cmake_minimum_required(VERSION 3.20)
project(bookshop LANGUAGES C)

option(DWELL_DISABLE "Compile dwell's calls to nothing, and link none of its libraries" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)

find_package(dwell 1.0 REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(dependencies REQUIRED IMPORTED_TARGET libmicrohttpd sqlite3)

add_executable(bookshop cache.c main.c page.c routes.c server.c store.c worker.c)
target_compile_definitions(bookshop PRIVATE _GNU_SOURCE
                                            TEMPLATE_PATH="${PROJECT_SOURCE_DIR}/page.html")
target_compile_options(bookshop PRIVATE -Wall -Wextra -Wshadow -Wconversion -Werror)
target_link_libraries(bookshop PRIVATE PkgConfig::dependencies Threads::Threads)

if(DWELL_DISABLE)
  get_target_property(dwell_headers dwell::dwell INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(bookshop PRIVATE ${dwell_headers})
  target_compile_definitions(bookshop PRIVATE DWELL_DISABLE)
else()
  target_link_libraries(bookshop PRIVATE dwell::http dwell::dwell)
endif()
