# The libraries that the command preloads into programs.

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

if(NOT DWELL_PORTABLE)
  add_executable(lower_alignment cmake/lower_alignment.c)
endif()

function(add_preloaded_library name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE preloaded)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY bin/${private_libdir_from_bin})
  if(NOT DWELL_PORTABLE)
    add_custom_command(TARGET ${name} POST_BUILD COMMAND lower_alignment $<TARGET_FILE:${name}>)
  endif()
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
