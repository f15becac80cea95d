# The two builds that packaging/tarball.py puts together. One is of everything, against glibc 2.28
# and the libraries in the folders that DWELL_BUNDLED names. The other is of the preloaded libraries
# alone, against musl.

add_compile_definitions(PORTABLE)

# The kernel's headers are Debian 12's: musl has none, and those of glibc 2.28's time are too old.
set(kernel_headers ${PROJECT_BINARY_DIR}/kernel_headers)
file(MAKE_DIRECTORY ${kernel_headers})
foreach(folder linux asm-generic ${processor}-linux-gnu/asm)
  get_filename_component(name ${folder} NAME)
  file(CREATE_LINK ${DWELL_KERNEL_HEADERS}/${folder} ${kernel_headers}/${name} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${kernel_headers})

if(DWELL_BUILD_COMMAND)
  link_libraries(-Wl,--as-needed pthread dl)
endif()
