// Rule: glibc's posix_spawn gives the error of a failed exec (posix_spawn(3), since 2.24).
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <spawn.h>
#include <ucontext.h>
static ucontext_t home, fiber;
static int error;
static void body(void) {
    pid_t pid;
    error = posix_spawn(&pid, "/no/such/program", NULL, NULL, (char *[]){"x", NULL}, environ);
}
int main(void) {
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
    fiber.uc_link = &home;
    makecontext(&fiber, body, 0);
    swapcontext(&home, &fiber);
    printf("posix_spawn: %s\n", strerror(error));
    return error != ENOENT;
}
