/* Copies the injected library into a process, or finds it there. */
#pragma once

#include "capture/inject/areas.h"
#include "unwind/address_space.h"
#include "wire/injection.h"

struct injected_library {
    struct module *module;
    uint64_t bias; /* 0 until it is in the process */
};

struct error *injected_library_init(struct injected_library *library, struct module_cache *modules);
/* Sets the bias, if this very build is among the areas. */
void injected_library_find(struct injected_library *library, const area_vector *areas);
struct error *injected_library_load(struct injected_library *library, struct tracee *tracee);
uint64_t injected_library_address(const struct injected_library *library, const char *symbol);
/*
 * Has the unwinders of a dynamic process ask the library first. It changes data and no code, so it
 * can stay for as long as return stubs may be on a stack.
 */
void injected_library_redirect_lookups(const struct injected_library *library,
                                       const struct tracee *tracee,
                                       const struct address_space *space);
