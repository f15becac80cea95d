# With DWELL_FUZZ each target is a libFuzzer program. Otherwise it is a test of its saved inputs.

# The service's side, which the real libraries build without sanitizers.
file(GLOB service_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/runtime/api/*.c
     ${PROJECT_SOURCE_DIR}/src/http/*.c)
list(TRANSFORM event_sources PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(fuzz_service STATIC ${service_sources} ${event_sources})
set_target_properties(fuzz_service PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # or lint reads it twice
target_link_libraries(fuzz_service PUBLIC dwell_core)
add_library(fuzz_support STATIC fuzz.c)
target_link_libraries(fuzz_support PUBLIC fuzz_service)

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  if(DWELL_FUZZ)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${name} PRIVATE replay.c)
    string(REPLACE fuzz_ inputs/ folder ${name})
    file(GLOB inputs CONFIGURE_DEPENDS ${folder}/*)
    add_test(NAME ${name} COMMAND ${name} ${inputs})
  endif()
endforeach()
