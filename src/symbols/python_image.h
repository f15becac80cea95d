/* Recognises CPython in a binary, with or without its symbols. */
#pragma once

#include "symbols/elf_file.h"
#include "wire/python.h"

struct python_image {
    unsigned minor; /* of Python 3; 0 if the binary has no interpreter */
    bool is_free_threaded;
    struct python_runtime runtime; /* with the file's own address; 0 unless its frames are known */
};

#define KNOWN_PYTHONS "3.11 to 3.14"

struct python_image python_image_find(const struct elf_file *file, const char *path);
