# libdwell, which programs link, and its pkg-config and CMake packages. It needs only libc.

include(CMakePackageConfigHelpers)

set(library_sources src/runtime/pool_api.c src/runtime/version.c)
add_library(dwell SHARED ${library_sources})
add_library(dwell_static STATIC ${library_sources})
set_target_properties(dwell PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(dwell_static PROPERTIES OUTPUT_NAME dwell POSITION_INDEPENDENT_CODE ON)
foreach(target dwell dwell_static)
  add_library(dwell::${target} ALIAS ${target})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

install(TARGETS dwell dwell_static EXPORT dwell)
install(FILES include/dwell.h TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dwell)
install(EXPORT dwell NAMESPACE dwell:: FILE dwell-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(dwell-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/dwell-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH includedir_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/dwell.pc.in dwell.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dwell.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
