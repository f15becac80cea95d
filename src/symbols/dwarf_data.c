#include "symbols/dwarf_data.h"

#include <dwarf.h>

Dwarf_Word die_number(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value);
    return value;
}

bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *result)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), result) != NULL;
}
