/* Deals with a child process or with SIGCHLD before its first thread, and then fails if it loses an update. */
#include "race.h"
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void notice(int number) { (void)number; }

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (MODE("catch")) signal(SIGCHLD, notice);
    if (MODE("ignore")) signal(SIGCHLD, SIG_IGN);
    if (MODE("system") ? system("true") != 0 : fork() == 0) _exit(0);
    return race();
}
