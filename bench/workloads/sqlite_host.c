/* Usage: sqlite_host [SQL...]. Prints each one's rows or its error. Link it with libsqlite3.a. */
#include <sqlite3.h>
#include <stdio.h>

static int print_row(void *unused, int count, char **values, char **names)
{
    (void)unused;
    for (int i = 0; i < count; i++)
        printf("%s=%s%c", names[i], values[i] ? values[i] : "NULL", i + 1 < count ? ' ' : '\n');
    return 0;
}

int main(int argc, char **argv)
{
    sqlite3 *database;
    if (argc == 1)
        return 0;
    /* The same calls on every run. */
    sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, 1, NULL);
    if (sqlite3_open(":memory:", &database) != SQLITE_OK)
        return 1;
    for (int i = 1; i < argc; i++)
        if (sqlite3_exec(database, argv[i], print_row, NULL, NULL) != SQLITE_OK)
            printf("error: %s\n", sqlite3_errmsg(database));
    return sqlite3_close(database);
}
