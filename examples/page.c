#include "page.h"

#include <assert.h>
#include <dwell.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct rows *page_add(struct page *page, const char *heading)
{
    assert(page->section_count < MAX_SECTIONS);
    struct section *section = &page->sections[page->section_count++];
    section->heading = heading;
    return &section->rows;
}

/* For every page, so that an edit shows at once. */
static bool read_template(char *text, size_t capacity)
{
    int file = open(TEMPLATE_PATH, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = dwell_timed_read("read template", file, text, capacity);
    close(file);
    if (size < 0 || (size_t)size == capacity)
        return false;
    text[size] = '\0';
    return true;
}

static void write_escaped(FILE *html, const char *text)
{
    for (;;) {
        size_t plain = strcspn(text, "&<>\"'");
        fwrite(text, 1, plain, html);
        if (!text[plain])
            return;
        fprintf(html, "&#%d;", text[plain]);
        text += plain + 1;
    }
}

static void write_section(FILE *html, const struct section *section)
{
    fputs("<h2>", html);
    write_escaped(html, section->heading);
    fputs("</h2>\n<table>\n", html);
    const char *cell = section->rows.cells;
    for (int row = 0; row < section->rows.count; row++) {
        fputs("<tr>", html);
        for (int column = 0; column < section->rows.columns; column++) {
            fputs("<td>", html);
            write_escaped(html, cell);
            cell += strlen(cell) + 1;
        }
        fputs("\n", html);
    }
    fputs("</table>\n", html);
}

static bool skip(const char **text, const char *prefix)
{
    if (strncmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

static void fill_template(FILE *html, const char *text, const struct page *page)
{
    for (const char *slot; (slot = strchr(text, '{'));) {
        fwrite(text, 1, (size_t)(slot - text), html);
        text = slot;
        if (skip(&text, "{{title}}")) {
            write_escaped(html, page->title);
        } else if (skip(&text, "{{sections}}")) {
            for (size_t i = 0; i < page->section_count; i++)
                write_section(html, &page->sections[i]);
        } else {
            fputc(*text++, html);
        }
    }
    fputs(text, html);
}

char *page_render(const struct page *page, size_t *size)
{
    DWELL_SCOPE("template");
    char text[4096];
    if (!read_template(text, sizeof text))
        return NULL;
    char *result = NULL;
    FILE *html = open_memstream(&result, size);
    if (!html)
        return NULL;
    fill_template(html, text, page);
    bool failed = ferror(html);
    if (fclose(html) != 0 || failed) {
        free(result);
        return NULL;
    }
    return result;
}
