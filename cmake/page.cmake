# Writes the files of web/ as C arrays, for src/web/assets.h.

file(GLOB page_files CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(entries "")
foreach(path ${page_files})
  get_filename_component(name ${path} NAME)
  file(SIZE ${path} size)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND entries "    {\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
set(page_source ${PROJECT_BINARY_DIR}/assets.c)
file(CONFIGURE OUTPUT ${page_source} @ONLY CONTENT
     "#include \"web/assets.h\"\n\nconst struct asset assets[] = {\n@entries@    {0},\n};\n")
