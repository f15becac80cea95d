/*
 * The descriptors of types that a Go program carries for reflection and its garbage collector. They
 * survive stripping, and give the names and offsets of a structure's fields.
 */
#pragma once

#include "symbols/go_table.h"

struct go_types {
    const struct elf_file *file;
    uint64_t base;         /* where the names of types are counted from */
    unsigned offset_shift; /* Go 1.18 keeps a flag below a field's offset */
};

/* Zeroed, it was not found. */
struct go_field {
    uint64_t type; /* the address of a descriptor */
    uint64_t offset;
    uint64_t size;
};

/*
 * Learns to read descriptors from one whose name is known. False if no word of moduledata, taken as
 * the base, gives `type` that name.
 */
bool go_types_init(struct go_types *types, const struct go_table *table, int release, uint64_t type,
                   const char *name);
/* Empty if the type is not in the file, as one that reflect has made is not. */
struct text go_type_name(const struct go_types *types, uint64_t type);
/* The path is like "sched.sp". */
struct go_field go_type_field(const struct go_types *types, uint64_t type, const char *path);
/* A structure with a name such as "http.Request", and that field. The standard library's comes
 * before any other. 0 unless that leaves exactly one. */
uint64_t go_type_find_struct(const struct go_types *types, const char *name, const char *field);
/* The type of a bucket or group of a map[string][]string; 0 for any other type. */
uint64_t go_type_group_of_string_lists(const struct go_types *types, uint64_t map);
/* What a pointer type points at, or 0. */
uint64_t go_type_pointee(const struct go_types *types, uint64_t type);
uint64_t go_type_size(const struct go_types *types, uint64_t type);
/* As reflect numbers them. */
enum go_kind {
    GO_KIND_BOOL = 1,
    GO_KIND_INT64 = 6,
    GO_KIND_UINTPTR = 12,
    GO_KIND_FLOAT64 = 14,
    GO_KIND_CHAN = 18,
    GO_KIND_FUNC = 19,
    GO_KIND_MAP = 21,
    GO_KIND_POINTER = 22,
    GO_KIND_SLICE = 23,
    GO_KIND_STRING = 24,
    GO_KIND_STRUCT = 25,
    GO_KIND_UNSAFE_POINTER = 26,
};

/* 0 if the type is not in the file. */
unsigned go_type_kind(const struct go_types *types, uint64_t type);
/* Whether an interface holds such a value itself, and not a pointer to it. */
bool go_type_is_one_pointer(const struct go_types *types, uint64_t type);
/* Zeroed past the last, or if the type is no structure. */
struct go_field go_type_field_at(const struct go_types *types, uint64_t type, uint64_t index,
                                 struct text *name);
/* Whether it is a string, or a pointer to a structure that starts with one. */
bool go_type_leads_to_string(const struct go_types *types, uint64_t type);
/* The dynamic type in a copy of an interface's method table, less `bias`; 0 if it is not one. */
uint64_t go_type_in_itab(const struct go_types *types, struct cursor itab, uint64_t bias);
