# The dwell command, and the libraries that it preloads into programs.

include(cmake/dependencies.cmake)

find_sources(call_sources src/runtime/calls/*.c)
# These run between a caller and its callee, whose vector registers are live.
set_source_files_properties(${call_sources} PROPERTIES COMPILE_OPTIONS
                            "-mgeneral-regs-only;-fno-builtin")
add_library(preloaded OBJECT ${sampler_sources} ${event_sources}
                             src/runtime/preload/exec_hooks.c src/runtime/gate/gate_report.c)
set_target_properties(preloaded PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(preloaded PUBLIC PRELOADED)
# Never sanitized and always optimised: these run inside other people's programs, and rely on tail
# calls. Binding at load keeps the dynamic loader out of the signal handler and of malloc. Without
# debug information, a hook is one frame in a stack and not several inlined ones.
target_compile_options(preloaded PUBLIC -O2 -g0 -fno-stack-protector -fno-plt -fno-builtin-malloc
                                        -fno-semantic-interposition -fomit-frame-pointer ${hook_options})
target_link_options(preloaded INTERFACE LINKER:-z,now,-z,nodelete,-z,defs)

add_executable(lower_alignment cmake/lower_alignment.c)

function(add_preloaded_library name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE preloaded)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY bin/${private_libdir_from_bin})
  add_custom_command(TARGET ${name} POST_BUILD COMMAND lower_alignment $<TARGET_FILE:${name}>)
  install(TARGETS ${name} DESTINATION ${private_libdir})
endfunction()
# malloc is replaced only for --heap, and the return stubs take their 3 MiB only for calls.
set(heap_sources heap_hooks.c heap_operators.c heap_redirect.c heap_wrappers.c mapping_hooks.c
                 mapping_log.c)
list(TRANSFORM heap_sources PREPEND src/runtime/heap/)
add_preloaded_library(dwell-preload src/runtime/preload/no_calls.c)
add_preloaded_library(dwell-preload-heap src/runtime/preload/no_calls.c ${heap_sources})
add_preloaded_library(dwell-preload-calls ${call_sources})
add_preloaded_library(dwell-preload-heap-calls ${call_sources} ${heap_sources})

# What LD_PRELOAD names: see src/runtime/gate/gate.c. With no libc, -m32 needs no 32-bit packages.
set(gate_folder ${PROJECT_BINARY_DIR}/bin/${private_libdir_from_bin}/gate)
# A loader that does not know packed relocations would skip them.
include(CheckLinkerFlag)
check_linker_flag(C LINKER:--fatal-warnings,-z,nopack-relative-relocs can_pack_relocations)
if(can_pack_relocations)
  set(no_packed_relocations LINKER:-z,nopack-relative-relocs)
endif()
function(add_gate suffix platform word_size)
  if(processor STREQUAL "x86_64")
    set(target -m${word_size})
    set(no_calls -minline-all-stringops)
  endif()
  set(name dwell-gate${suffix}-${platform})
  add_library(${name} MODULE src/runtime/gate/gate.c src/runtime/gate/gate_report.c)
  target_compile_options(${name} PRIVATE ${target} -O2 -g0 -ffreestanding -fno-stack-protector
                                         ${no_calls} -fno-plt -fno-lto)
  target_link_options(${name} PRIVATE ${target} -nostdlib ${no_packed_relocations})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME dwell-gate${suffix}
                                           LIBRARY_OUTPUT_DIRECTORY ${gate_folder}/${platform})
  if(word_size EQUAL 64)
    set(options ${PROJECT_BINARY_DIR}/${name}.options) # a file, as generators differ in quoting $
    file(CONFIGURE OUTPUT ${options} CONTENT
         "--auxiliary=$ORIGIN/../../libdwell-preload${suffix}.so" @ONLY)
    target_link_options(${name} PRIVATE LINKER:@${options})
  endif()
  add_dependencies(dwell-preload${suffix} ${name})
endfunction()
foreach(suffix "" -heap -calls -heap-calls)
  add_gate("${suffix}" ${processor} 64)
  if(processor STREQUAL "x86_64")
    add_gate("${suffix}" i686 32)
  endif()
endforeach()
# The name that musl leaves unexpanded, and the other names that glibc gives these platforms.
file(MAKE_DIRECTORY ${gate_folder})
file(CREATE_LINK ${processor} ${gate_folder}/$PLATFORM SYMBOLIC)
if(processor STREQUAL "x86_64")
  file(CREATE_LINK x86_64 ${gate_folder}/haswell SYMBOLIC)
  file(CREATE_LINK x86_64 ${gate_folder}/xeon_phi SYMBOLIC)
  file(CREATE_LINK i686 ${gate_folder}/i586 SYMBOLIC)
endif()
install(DIRECTORY ${gate_folder} DESTINATION ${private_libdir})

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
