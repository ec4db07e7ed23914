/* Four threads with a connection each, which wait for each other through SQLite's busy handler. */
#include "../test.h"

#include <sqlite3.h>

static char path[64];

static int print_row(void *arg, int count, char **values, char **names) {
    (void)arg, (void)names;
    for (int i = 0; i < count; i++) puts(values[i]);
    return 0;
}

static void execute(const char *sql, int times) {
    sqlite3 *database;
    OK(sqlite3_open(path, &database));
    OK(sqlite3_busy_timeout(database, LONG_MS));
    OK(sqlite3_exec(database, "pragma synchronous = off", NULL, NULL, NULL));
    while (times--) OK(sqlite3_exec(database, sql, print_row, NULL, NULL));
    OK(sqlite3_close(database));
}

static void *insert(void *arg) {
    execute("begin immediate; insert into numbers select count(*) from numbers; commit", 10);
    return arg;
}

int main(void) {
    snprintf(path, sizeof path, "numbers-%d.db", getpid());
    execute("create table numbers (n)", 1);
    for_each_letter("abcd", insert);
    execute("select count(*), sum(n) from numbers", 1);
    OK(unlink(path));
}
