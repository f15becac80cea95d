# The libraries that programs link, and their pkg-config and CMake packages.

include(CMakePackageConfigHelpers)

# What both libdwell and the preloaded libraries hold.
set(event_sources connection.c doorway.c event_edges.c event_ring.c event_writer.c extents.c
                  machine.c machine_${processor}.c metric_page.c sandbox_hooks.c seccomp_filter.c
                  sparse_array.c thread_hooks.c)
list(TRANSFORM event_sources PREPEND src/runtime/core/)

# What the preloaded libraries add to that.
set(sampler_sources core/plan_installer.c core/ring_writer.c core/stack_copy.c core/python_copy.c
                    python/python_walk.c heap/block_table.c heap/heap_sampler.c
                    heap/heap_tally.c preload/cpu_timer.c preload/loader_watch.c preload/preload.c
                    preload/signal_stack.c preload/threads.c)
list(TRANSFORM sampler_sources PREPEND src/runtime/)

# What the injected library takes from those two lists.
set(ring_sources connection.c event_ring.c event_writer.c extents.c machine.c
                 machine_${processor}.c ring_writer.c stack_copy.c python_copy.c
                 ../python/python_walk.c)
list(TRANSFORM ring_sources PREPEND src/runtime/core/)

# What both libdwell and the command hold, so that their figures agree.
file(GLOB common_sources CONFIGURE_DEPENDS src/runtime/figures/*.c)

# Always optimised: this runs inside other people's programs, and relies on tail calls.
file(GLOB api_sources CONFIGURE_DEPENDS src/runtime/api/*.c)
add_library(dwell_objects OBJECT ${api_sources} ${event_sources} ${common_sources})
target_compile_options(dwell_objects PRIVATE -O2 -fno-plt -fno-semantic-interposition -fno-lto)
set_target_properties(dwell_objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                                               INTERPROCEDURAL_OPTIMIZATION OFF)

# An archive of one object that shows only the API, so that no name of ours meets a program's.
function(add_sealed_archive name objects output_name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${output_name}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r -o ${object} $<TARGET_OBJECTS:${objects}>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object}
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}> COMMAND_EXPAND_LISTS)
  add_library(${name} STATIC ${object})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${output_name} LINKER_LANGUAGE C)
endfunction()

function(add_versioned_library name objects output_name)
  set(script ${PROJECT_SOURCE_DIR}/cmake/${output_name}.map)
  add_library(${name} SHARED $<TARGET_OBJECTS:${objects}>)
  target_link_options(${name} PRIVATE LINKER:--version-script=${script})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${output_name} LINK_DEPENDS ${script})
endfunction()

add_versioned_library(dwell dwell_objects dwell)
target_link_options(dwell PRIVATE LINKER:-z,now,-z,nodelete)
add_sealed_archive(dwell_static dwell_objects dwell)
set(libraries dwell dwell_static)
set(packages dwell)

# Only libdwell-http needs libsodium, and a project that wants libdwell alone may lack it.
find_library(sodium sodium)
if(sodium)
  file(GLOB http_sources CONFIGURE_DEPENDS src/http/*.c)
  add_library(dwell_http_objects OBJECT ${http_sources})
  set_target_properties(dwell_http_objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                      INTERPROCEDURAL_OPTIMIZATION OFF)
  add_versioned_library(dwell_http dwell_http_objects dwell-http)
  target_link_libraries(dwell_http PUBLIC dwell PRIVATE ${sodium})
  set_target_properties(dwell_http PROPERTIES INSTALL_RPATH $ORIGIN)
  add_sealed_archive(dwell_http_static dwell_http_objects dwell-http)
  target_link_libraries(dwell_http_static INTERFACE dwell_static sodium)
  list(APPEND libraries dwell_http dwell_http_static)
  list(APPEND packages dwell-http)
  install(FILES include/dwell_http.h TYPE INCLUDE)
endif()

foreach(target ${libraries})
  string(REPLACE dwell_http http exported_name ${target})
  add_library(dwell::${exported_name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES SOVERSION 1 EXPORT_NAME ${exported_name})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

install(TARGETS ${libraries} EXPORT dwell)
install(FILES include/dwell.h TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dwell)
install(EXPORT dwell NAMESPACE dwell:: FILE dwell-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(dwell-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/dwell-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH includedir_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(package ${packages})
  configure_file(cmake/${package}.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
