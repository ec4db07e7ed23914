// sigaltstack(2): SS_AUTODISARM clears the setting while a handler runs.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
static stack_t inside;
static void look(int number) {
    (void)number;
    sigaltstack(NULL, &inside);
}
int main(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 17), .ss_size = 1 << 17, .ss_flags = 1u << 31}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = look, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    printf("flags within the handler: %d\n", inside.ss_flags);
    return inside.ss_flags != SS_DISABLE;
}
