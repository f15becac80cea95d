/* Finds global variables, and the parts of them, by their names in DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "base/memory.h"

/* Zeroed, it was not found. */
struct dwarf_place {
    Dwarf_Die type;
    uint64_t address;
    uint64_t size;
};

/* 0 if the attribute is absent. */
Dwarf_Word die_number(Dwarf_Die *die, unsigned name);
bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *result);

void dwarf_find_variables(Dwarf *dwarf, const char *const *names, struct dwarf_place *places,
                          size_t count);
/* The path is like "gFree.stack.size". */
struct dwarf_place dwarf_member(struct dwarf_place whole, const char *path);
/* An array's first element, or what a pointer points at, as if that were at address 0. */
struct dwarf_place dwarf_element(struct dwarf_place whole);
