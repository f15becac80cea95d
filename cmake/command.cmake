# The dwell command, and the library that it injects into programs.

include(cmake/dependencies.cmake)

# The same runtime, with no libc, for the recorder to copy into a process: see src/wire/injection.h.
find_sources(injected_sources src/runtime/injected/*.c)
foreach(name block_table heap_sampler heap_tally heap_wrappers mapping_log)
  list(APPEND injected_sources src/runtime/heap/${name}.c)
endforeach()
list(FILTER call_sources EXCLUDE REGEX /install.c$)
add_library(dwell-injected MODULE ${ring_sources} ${call_sources} ${injected_sources})
target_compile_definitions(dwell-injected PRIVATE INJECTED)
target_compile_options(dwell-injected PRIVATE -O2 -g0 -mgeneral-regs-only -fno-builtin
                       -fno-stack-protector -U_FORTIFY_SOURCE -ffunction-sections -fdata-sections
                       -fomit-frame-pointer ${hook_options})
if(processor STREQUAL "aarch64")
  target_compile_options(dwell-injected PRIVATE -ffixed-x28) # it holds the goroutine
endif()
target_link_options(dwell-injected PRIVATE -nostdlib
                    LINKER:--gc-sections,-Bsymbolic,--build-id,--eh-frame-hdr,-z,defs,-z,norelro)
set_target_properties(dwell-injected PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                      bin/${private_libdir_from_bin})
install(TARGETS dwell-injected DESTINATION ${private_libdir})

include(cmake/page.cmake)
set(core_sources ${common_sources} ${page_source} src/http/token.c
                 src/runtime/core/seccomp_filter.c src/runtime/python/python_walk.c)
foreach(folder base recording symbols processor unwind patch capture import profile timeline fetch report diff export web cli)
  find_sources(found src/${folder}/*.c)
  list(APPEND core_sources ${found})
endforeach()
list(FILTER core_sources EXCLUDE REGEX /cli/main.c$)
add_library(dwell_core STATIC ${core_sources})
target_include_directories(dwell_core SYSTEM PRIVATE ${headers_only_INCLUDE_DIRS})
target_compile_definitions(dwell_core PRIVATE PRELOAD_FOLDER_FROM_BIN="${private_libdir_from_bin}")
set(library_rules ${PROJECT_SOURCE_DIR}/src/patch/libraries.rules)
set_source_files_properties(src/patch/rules.c PROPERTIES OBJECT_DEPENDS ${library_rules}
                            COMPILE_DEFINITIONS LIBRARY_RULES_PATH="${library_rules}"
                            COMPILE_OPTIONS -fno-lto)
target_link_libraries(dwell_core PUBLIC PkgConfig::dependencies ${libiberty} ${decoder} Threads::Threads m)
if(DWELL_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(dwell_core PUBLIC ${sanitizers} -O1)
  target_link_options(dwell_core PUBLIC ${sanitizers})
endif()
if(DWELL_FUZZ)
  target_compile_options(dwell_core PUBLIC -fsanitize=fuzzer-no-link)
endif()

add_executable(dwell_command src/cli/main.c)
target_link_libraries(dwell_command PRIVATE dwell_core)
set_target_properties(dwell_command PROPERTIES OUTPUT_NAME dwell RUNTIME_OUTPUT_DIRECTORY bin)
add_dependencies(dwell_command dwell-preload dwell-preload-heap dwell-preload-calls
                 dwell-preload-heap-calls dwell-injected)
if(NOT DWELL_BUILD_TESTS AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set_target_properties(dwell_core dwell_command PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()
install(TARGETS dwell_command)
if(DWELL_PORTABLE)
  target_compile_options(dwell_core PUBLIC -include base/old_glibc.h)
  # Unlike a RUNPATH, this goes before LD_LIBRARY_PATH, which is meant for the recorded program.
  target_link_options(dwell_command PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(dwell_command PROPERTIES BUILD_RPATH "${DWELL_BUNDLED}"
                        INSTALL_RPATH $ORIGIN/${private_libdir_from_bin}/bundled)
endif()
