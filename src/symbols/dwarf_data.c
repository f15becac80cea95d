#include "symbols/dwarf_data.h"

#include <dwarf.h>

#include "base/text.h"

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

static struct dwarf_place place_of(Dwarf_Die *owner, uint64_t address)
{
    struct dwarf_place place = {.address = address};
    bool is_known = die_follow(owner, DW_AT_type, &place.type) &&
                    dwarf_peel_type(&place.type, &place.type) == 0 &&
                    dwarf_aggregate_size(&place.type, &place.size) == 0;
    return is_known ? place : (struct dwarf_place){0};
}

/* Not by dwarf_getlocation, which refuses the form that Go's linker writes. */
static struct dwarf_place place_of_variable(Dwarf_Die *variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    uint64_t address;
    if (dwarf_formblock(dwarf_attr(variable, DW_AT_location, &attribute), &block) != 0 ||
        block.length != 1 + sizeof address || *block.data != DW_OP_addr)
        return (struct dwarf_place){0};
    memcpy(&address, block.data + 1, sizeof address);
    return place_of(variable, address);
}

void dwarf_find_variables(Dwarf *dwarf, const char *const *names, struct dwarf_place *places,
                          size_t count)
{
    memset(places, 0, count * sizeof *places);
    Dwarf_Die unit;
    Dwarf_Die die;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;)
        for (int last = dwarf_child(&unit, &die); last == 0; last = dwarf_siblingof(&die, &die)) {
            const char *name = dwarf_tag(&die) == DW_TAG_variable ? dwarf_diename(&die) : NULL;
            for (size_t i = 0; name && i < count; i++)
                if (strcmp(name, names[i]) == 0)
                    places[i] = place_of_variable(&die);
        }
}

static struct dwarf_place direct_member(struct dwarf_place whole, struct text name)
{
    Dwarf_Die die;
    for (int last = whole.size ? dwarf_child(&whole.type, &die) : 1; last == 0;
         last = dwarf_siblingof(&die, &die))
        if (text_is(name, dwarf_diename(&die) ?: "")) {
            uint64_t offset = die_number(&die, DW_AT_data_member_location);
            struct dwarf_place member = place_of(&die, whole.address + offset);
            if (offset <= whole.size && member.size <= whole.size - offset)
                return member;
        }
    return (struct dwarf_place){0};
}

struct dwarf_place dwarf_member(struct dwarf_place whole, const char *path)
{
    for (const char *end; *path; path = end + (*end != '\0')) {
        end = strchrnul(path, '.');
        whole = direct_member(whole, text_between(path, end));
    }
    return whole;
}

struct dwarf_place dwarf_element(struct dwarf_place whole)
{
    return whole.size ? place_of(&whole.type, 0) : whole;
}
