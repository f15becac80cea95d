/*
 * An exception must be able to unwind through the return stubs, but the dynamic loader does not
 * know this library. So these wrap _dl_find_object and dl_iterate_phdr, and add it to their
 * answers.
 */
#include <link.h>

#include "runtime/core/host.h"
#include "runtime/injected/lanes.h"

/* The start of glibc's struct dl_find_object, which older headers lack. */
struct found_object {
    uint64_t flags;
    const void *start;
    const void *end;
    struct link_map *map;
    const void *unwind_table;
};

typedef int object_visitor(struct dl_phdr_info *object, size_t size, void *data);
typedef int object_finder(const void *address, struct found_object *found);
typedef int object_lister(object_visitor *visit, void *data);

#pragma GCC visibility push(hidden)
extern const Elf64_Ehdr own_header __asm__("__ehdr_start");
#pragma GCC visibility pop

static struct dl_phdr_info describe_self(void)
{
    return (struct dl_phdr_info){.dlpi_addr = (uintptr_t)&own_header,
                                 .dlpi_name = INJECTED_LIBRARY,
                                 .dlpi_phdr =
                                     (const void *)((const char *)&own_header + own_header.e_phoff),
                                 .dlpi_phnum = own_header.e_phnum};
}

static int find_object(const void *address, struct found_object *found)
{
    static struct link_map map = {.l_name = INJECTED_LIBRARY};
    if (address < (const void *)&own_header || address >= (const void *)return_addresses)
        return ((object_finder *)injection.find_object)(address, found);
    struct dl_phdr_info self = describe_self();
    map.l_addr = self.dlpi_addr;
    *found = (struct found_object){
        .flags = 0, .start = &own_header, .end = (const void *)return_addresses, .map = &map};
    for (const Elf64_Phdr *part = self.dlpi_phdr; part < self.dlpi_phdr + self.dlpi_phnum; part++)
        if (part->p_type == PT_GNU_EH_FRAME)
            found->unwind_table = (const char *)&own_header + part->p_vaddr;
    return 0;
}

/*
 * Our entry is visited without the loader's lock. Its size leaves out dlpi_adds and dlpi_subs, so
 * the unwinder does not touch its cache, which that lock protects.
 */
static int list_objects(object_visitor *visit, void *data)
{
    struct dl_phdr_info self = describe_self();
    return ((object_lister *)injection.list_objects)(visit, data)
               ?: visit(&self, offsetof(struct dl_phdr_info, dlpi_adds), data);
}

EXPORTED object_finder exported_finder __asm__(FIND_OBJECT_SYMBOL)
    __attribute__((alias("find_object")));
EXPORTED object_lister exported_lister __asm__(LIST_OBJECTS_SYMBOL)
    __attribute__((alias("list_objects")));

const char *host_replace_unwind_lookup(enum site_role role, const char *original)
{
    *(role == ROLE_FIND_OBJECT ? &injection.find_object : &injection.list_objects) =
        (uintptr_t)original;
    return role == ROLE_FIND_OBJECT ? (const char *)find_object : (const char *)list_objects;
}
