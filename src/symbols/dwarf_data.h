/* Reads the attributes of DWARF's entries. */
#pragma once

#include <elfutils/libdw.h>

#include "base/memory.h"

/* 0 if the attribute is absent. */
Dwarf_Word die_number(Dwarf_Die *die, unsigned name);
bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *result);
