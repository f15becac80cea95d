#include "routes.h"

#include <dwell.h>
#include <microhttpd.h>
#include <string.h>

#include "cache.h"
#include "worker.h"

static unsigned status_of(bool succeeded)
{
    return succeeded ? MHD_HTTP_OK : MHD_HTTP_INTERNAL_SERVER_ERROR;
}

static unsigned serve_not_found(struct page *page, const char *argument)
{
    (void)argument;
    page->title = "Not found";
    return MHD_HTTP_NOT_FOUND;
}

static unsigned serve_health(struct page *page, const char *argument)
{
    (void)argument;
    page->title = "Health";
    return status_of(store_query(page_add(page, "Store"), "SELECT 'ok'", NULL));
}

static unsigned serve_book(struct page *page, const char *id)
{
    struct rows *book = page_add(page, "Book");
    if (!store_query(book, "SELECT title, year, cents / 100.0 FROM books WHERE id = ?1", id))
        return status_of(false);
    if (book->count == 0)
        return serve_not_found(page, id);
    page->title = book->cells;
    return status_of(
        cache_query(page_add(page, "Author"),
                    "SELECT name, born FROM authors, books"
                    " WHERE authors.id = author AND books.id = ?1",
                    id) &&
        store_query(page_add(page, "In stock"), "SELECT branch, copies FROM stock WHERE book = ?1",
                    id) &&
        store_query(page_add(page, "Stars"),
                    "SELECT round(avg(stars), 1) FROM reviews WHERE book = ?1", id) &&
        store_query(page_add(page, "Reviews"),
                    "SELECT stars, text FROM reviews WHERE book = ?1 LIMIT 5", id) &&
        store_query(page_add(page, "By the same author"),
                    "SELECT title FROM books"
                    " WHERE author = (SELECT author FROM books WHERE id = ?1) AND id != ?1",
                    id));
}

static unsigned serve_search(struct page *page, const char *words)
{
    DWELL_SCOPE("search");
    dwell_note("words", words);
    page->title = words;
    struct job count = {
        .rows = page_add(page, "Matches"),
        .sql = "SELECT count(*) FROM books WHERE instr(lower(title), lower(?1))",
        .argument = words,
    };
    worker_submit(&count);
    bool listed = store_query(
        page_add(page, "The first few"),
        "SELECT id, title FROM books WHERE instr(lower(title), lower(?1)) LIMIT 20", words);
    return status_of(worker_wait(&count) && listed);
}

/* Slow on purpose: a query for each book, on a table that has no index. */
static unsigned serve_bestsellers(struct page *page, const char *argument)
{
    (void)argument;
    page->title = "Bestsellers";
    struct rows books;
    if (!store_query(&books, "SELECT id FROM books ORDER BY year DESC LIMIT 8", NULL))
        return status_of(false);
    for (const char *id = books.cells; id < books.cells + books.used; id += strlen(id) + 1) {
        if (!store_query(page_add(page, "Copies sold"),
                         "SELECT title, sum(copies) FROM sales, books"
                         " WHERE book = ?1 AND id = book",
                         id))
            return status_of(false);
    }
    return MHD_HTTP_OK;
}

static const struct route routes[] = {
    {"GET /health", "/health", NULL, serve_health},
    {"GET /books/:id", "/books/", NULL, serve_book},
    {"GET /search", "/search", "q", serve_search},
    {"GET /bestsellers", "/bestsellers", NULL, serve_bestsellers},
};
static const struct route not_found = {"not found", "", NULL, serve_not_found};

const struct route *route_for(const char *method, const char *path)
{
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return &not_found;
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        size_t length = strlen(routes[i].path);
        if (strncmp(path, routes[i].path, length) == 0 &&
            (path[length] == '\0' || path[length - 1] == '/'))
            return &routes[i];
    }
    return &not_found;
}
