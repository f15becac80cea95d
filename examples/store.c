#include "store.h"

#include <dwell.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

static const char made_up_data[] =
    "CREATE TEMP TABLE numbers AS WITH RECURSIVE up(n) AS"
    "  (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT 60000) SELECT n FROM up;"
    "CREATE TABLE authors (id INTEGER PRIMARY KEY, name, born);"
    "CREATE TABLE books (id INTEGER PRIMARY KEY, author INTEGER, title, year, cents);"
    "CREATE TABLE reviews (book INTEGER, stars, text);"
    "CREATE TABLE stock (book INTEGER, branch, copies);"
    "CREATE TABLE sales (book INTEGER, copies);"
    "INSERT INTO authors SELECT n, 'Author ' || n, 1900 + n % 70 FROM numbers LIMIT 200;"
    "INSERT INTO books SELECT n, 1 + n % 200, 'The ' ||"
    "  CASE n % 3 WHEN 0 THEN 'Quiet' WHEN 1 THEN 'Last' ELSE 'Salt' END || ' ' ||"
    "  CASE n % 4 WHEN 0 THEN 'Harbour' WHEN 1 THEN 'Orchard' WHEN 2 THEN 'Map' ELSE 'Winter' END"
    "  || ', part ' || n, 1990 + n % 31, 499 + n % 20 * 100 FROM numbers LIMIT 2000;"
    "INSERT INTO reviews SELECT 1 + n % 2000, 1 + n % 7 % 5,"
    "  'I read it in ' || (2 + n % 11) || ' days.' FROM numbers LIMIT 24000;"
    "INSERT INTO stock SELECT 1 + n % 2000, 'Branch ' || (1 + n % 3), n % 9"
    "  FROM numbers LIMIT 6000;"
    "INSERT INTO sales SELECT 1 + n % 2000, 1 + n % 13 FROM numbers;"
    "CREATE INDEX books_by_author ON books (author);"
    "CREATE INDEX reviews_by_book ON reviews (book);"
    "CREATE INDEX stock_by_book ON stock (book);";

static unsigned char *image;
static sqlite3_int64 image_size;
static pthread_key_t connection_key;

static void close_connection(void *connection)
{
    sqlite3_close(connection);
}

bool store_open(void)
{
    /* The statistics take a global lock in every allocation. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) == SQLITE_OK &&
        sqlite3_exec(database, made_up_data, NULL, NULL, NULL) == SQLITE_OK)
        image = sqlite3_serialize(database, "main", &image_size, 0);
    else
        fprintf(stderr, "bookshop: %s\n", sqlite3_errmsg(database));
    sqlite3_close(database);
    return image && pthread_key_create(&connection_key, close_connection) == 0;
}

void store_close(void)
{
    sqlite3_free(image);
}

static sqlite3 *own_connection(void)
{
    sqlite3 *connection = pthread_getspecific(connection_key);
    if (connection)
        return connection;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(":memory:", &connection, flags, NULL) != SQLITE_OK ||
        sqlite3_deserialize(connection, "main", image, image_size, image_size,
                            SQLITE_DESERIALIZE_READONLY) != SQLITE_OK ||
        pthread_setspecific(connection_key, connection) != 0) {
        sqlite3_close(connection);
        return NULL;
    }
    return connection;
}

static bool add_row(struct rows *rows, sqlite3_stmt *statement)
{
    size_t used = rows->used;
    for (int column = 0; column < rows->columns; column++) {
        const unsigned char *value = sqlite3_column_text(statement, column);
        const char *cell = value ? (const char *)value : "";
        size_t size = strlen(cell) + 1;
        if (size > sizeof rows->cells - used)
            return false;
        memcpy(rows->cells + used, cell, size);
        used += size;
    }
    rows->used = used;
    rows->count++;
    return true;
}

static bool run_query(struct rows *rows, const char *sql, const char *argument)
{
    sqlite3 *connection = own_connection();
    sqlite3_stmt *statement;
    if (!connection || sqlite3_prepare_v2(connection, sql, -1, &statement, NULL) != SQLITE_OK)
        return false;
    if (argument)
        sqlite3_bind_text(statement, 1, argument, -1, SQLITE_STATIC);
    rows->columns = sqlite3_column_count(statement);
    while (sqlite3_step(statement) == SQLITE_ROW && add_row(rows, statement))
        continue;
    return sqlite3_finalize(statement) == SQLITE_OK;
}

bool store_query(struct rows *rows, const char *sql, const char *argument)
{
    DWELL_SCOPE("sql");
    dwell_note("query", sql);
    rows->count = 0;
    rows->used = 0;
    rows->cells[0] = '\0';
    return run_query(rows, sql, argument);
}
