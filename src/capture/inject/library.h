/* Copies the injected library into a process, or finds it there. */
#pragma once

#include "capture/inject/areas.h"
#include "unwind/address_space.h"
#include "wire/injection.h"

struct injected_library {
    struct module *module;
    uint64_t bias; /* 0 until it is in the process */
    struct lookup_redirection {
        uint64_t libc_bias;
        uint64_t libc_symbol; /* where its value is stored; 0 if libc has no such function */
        u64_vector imports;   /* the GOT slots that may hold the function */
    } redirections[2];
};

struct error *injected_library_init(struct injected_library *library, struct module_cache *modules);
/* Sets the bias, if an earlier attach has left this same build in the process. */
void injected_library_find(struct injected_library *library, const area_vector *areas);
/* Maps, copies and relocates it, as a dynamic loader would, and adds it to `mappings`. */
struct error *injected_library_load(struct injected_library *library, struct tracee *tracee,
                                    struct proc_mappings *mappings);
/* They are nearly all of its size, and only calls need them, so loading leaves them out. */
struct error *injected_library_add_return_stubs(const struct injected_library *library,
                                                const struct tracee *tracee);
void injected_library_deinit(struct injected_library *library);
uint64_t injected_library_address(const struct injected_library *library, const char *symbol);
/* Has a paused thread call one of its functions. Returns the result, or minus an error number. */
int64_t injected_library_call(const struct injected_library *library, struct tracee *tracee,
                              const char *function, uint64_t argument);
/* These two have the library map areas, with their headers, or unmap them, in a paused process. */
struct error *injected_library_map(const struct injected_library *library, struct tracee *tracee,
                                   const area_vector *areas);
bool injected_library_unmap(const struct injected_library *library, struct tracee *tracee,
                            const area_vector *areas);
/* Finds the GOT slots of _dl_find_object and dl_iterate_phdr. It needs no pause. */
void injected_library_find_lookups(struct injected_library *library,
                                   const struct address_space *space);
/*
 * Points those slots at the library's versions, which also report the library's own unwind tables.
 * This changes only data, and is never undone, as a return stub may be on a stack at any time.
 */
void injected_library_redirect_lookups(const struct injected_library *library,
                                       const struct tracee *tracee);
