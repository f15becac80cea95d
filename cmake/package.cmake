# The manual, its pages, completion, and the Debian package.

# Each page is made from the command's help.
set(man_folder ${PROJECT_BINARY_DIR}/man1)
add_custom_command(OUTPUT ${man_folder}/dwell.1
  COMMAND sh ${PROJECT_SOURCE_DIR}/packaging/man_pages.sh ${PROJECT_VERSION} ${man_folder}
          ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:dwell_command>
  DEPENDS dwell_command packaging/man_pages.sh packaging/man_page.awk)
add_custom_target(dwell_man_pages ALL DEPENDS ${man_folder}/dwell.1)
install(DIRECTORY ${man_folder} TYPE MAN)
install(FILES packaging/completion.bash RENAME dwell
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The dwell project")
  set(CPACK_PACKAGE_DESCRIPTION
      "CPU, wait and heap profiles, calls, request spans and metrics of C, C++, Rust and Go
programs, with one command and in one file.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/triggers)
  # These are loaded on first use, which dpkg-shlibdeps cannot see.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4 (>= 7.81), libmicrohttpd12")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "graphviz, libdebuginfod1")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, xdg-utils")
  include(CPack)
endif()
