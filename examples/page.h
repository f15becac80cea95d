/* A page is a title and a few tables, poured into page.html. */
#ifndef PAGE_H
#define PAGE_H

#include "store.h"

enum {
    MAX_SECTIONS = 8
};

struct page {
    const char *title;
    size_t section_count;
    struct section {
        const char *heading;
        struct rows rows;
    } sections[MAX_SECTIONS];
};

/* Adds a section, and returns its rows for the caller to fill. */
struct rows *page_add(struct page *page, const char *heading);

/* HTML for the caller to free, or NULL. */
char *page_render(const struct page *page, size_t *size);

#endif
