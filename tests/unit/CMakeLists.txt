pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

find_sources(test_sources test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE dwell_core PkgConfig::cmocka)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
