/* SQLite at work, with a function of ours that takes about a tenth of the time. Its argument is
 * how many rounds that function does, so a larger one plants a regression. */
#include <sqlite3.h>
#include <stdint.h>
#include <stdlib.h>

static long rounds;

static void checksum(sqlite3_context *context, int count, sqlite3_value **values)
{
    uint64_t sum = (uint64_t)sqlite3_value_int64(values[count - 1]);
    static uint32_t table[1024];
    for (long round = 0; round < rounds; round++) {
        uint32_t *entry = &table[(sum + (uint64_t)round * 97) % 1024];
        *entry = *entry * 31 + (uint32_t)(sum >> round % 16);
    }
    sum += table[sum % 1024];
    sqlite3_result_int64(context, (int64_t)sum);
}

int main(int count, char **arguments)
{
    sqlite3 *database;
    if (count != 2 || sqlite3_open(":memory:", &database))
        return 1;
    rounds = strtol(arguments[1], NULL, 10);
    return sqlite3_create_function(database, "checksum", 1, SQLITE_UTF8, NULL, checksum, NULL,
                                   NULL) ||
           sqlite3_exec(
               database,
               "CREATE TABLE t (n, word); CREATE INDEX words ON t (word);"
               "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 600000)"
               " INSERT INTO t SELECT n, printf('%x', n * 7919 % 100003 + 0 * checksum(n)) FROM c;"
               "SELECT count(*), sum(length(upper(word))) FROM t GROUP BY n % 1000",
               NULL, NULL, NULL);
}
