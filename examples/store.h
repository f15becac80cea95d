/* The shop's data: an SQLite database in memory, with a read-only connection for each thread. */
#ifndef STORE_H
#define STORE_H

#include <stdbool.h>
#include <stddef.h>

/* A query's result. Rows that do not fit are left out. */
struct rows {
    int count;
    int columns;
    size_t used;
    char cells[2048]; /* one string after another */
};

bool store_open(void);
/* After the threads that used the store have ended. */
void store_close(void);

/* `argument` stands for ?1, and may be NULL. `rows->cells` is then the first cell, or empty. */
bool store_query(struct rows *rows, const char *sql, const char *argument);

#endif
