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
                                           LINK_LIBRARIES ""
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
