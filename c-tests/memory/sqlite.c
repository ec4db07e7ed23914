/* Threads use SQLite: on one connection, on connections of their own to one file, and to sort.
 * With an argument the sorter has workers, which race with it on `typeMask`: a real race in SQLite 3.40. */
#include <sqlite3.h>
#include <stdlib.h>

#include "together.h"

enum { ROWS = 5 };

static sqlite3 *shared;
static int has_workers;

static int remember(void *result, int count, char **values, char **names) {
    (void)count, (void)names;
    *(long *)result = values[0] ? atol(values[0]) : 0;
    return 0;
}

static long execute(sqlite3 *connection, const char *sql) {
    long result = 0;
    assert(sqlite3_exec(connection, sql, remember, &result, NULL) == SQLITE_OK);
    return result;
}

static sqlite3 *connect(const char *name) {
    sqlite3 *connection;
    assert(sqlite3_open(name, &connection) == SQLITE_OK);
    sqlite3_busy_timeout(connection, 600000);
    execute(connection, "pragma synchronous = off");
    return connection;
}

static void insert(sqlite3 *connection) {
    for (int row = 0; row < ROWS; row++) execute(connection, "insert into t values (randomblob(100)); select count(*) from t");
}

static void on_shared(void) { insert(shared); }

static void on_own(void) {
    sqlite3 *own = connect("test.db");
    insert(own);
    sqlite3_close(own);
}

static void sort(void) {
    sqlite3 *own = connect(":memory:");
    if (has_workers) execute(own, "pragma threads = 2");
    execute(own, "pragma cache_size = 10; pragma temp_store = file");
    /* Workers start only for more than fits in memory. */
    int rows = has_workers ? 3000 : 50;
    char *query = sqlite3_mprintf("with recursive n(i) as (select 1 union all select i + 1 from n where i < %d)"
                                  " select i, randomblob(1000) from n order by i", rows);
    assert(execute(own, query) == rows);
    sqlite3_free(query);
    sqlite3_close(own);
}

int main(int argc, char **argv) {
    has_workers = argc > 1 && *argv[1];
    shared = connect("test.db");
    execute(shared, "drop table if exists t; create table t (x)");
    TOGETHER(on_shared, on_shared, on_own, on_own, sort);
    assert(execute(shared, "select count(*) from t") == 4 * ROWS);
    return sqlite3_close(shared);
}
