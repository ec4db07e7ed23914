/* Main is cancelled. The others can still join it, take signals, fork and make threads. */
#include "../io/io.h"

static pthread_t main_thread;
static pthread_key_t key;
static sem_t handled;

static void say(void *word) { fputs(word, stdout); }
static void say_goodbye(void) { say("exit"); }
static void post(int number) { sem_post(&handled + (number != SIGUSR1)); }

static void *outlive(void *arg) {
    OK(pthread_cancel(main_thread));
    assert(join(main_thread) == PTHREAD_CANCELED);
    OK(kill(getpid(), SIGUSR1));
    while (sem_wait(&handled)) continue;
    pid_t child = fork();
    if (!child) _exit(3);
    RETURNS(3, exit_status_of(child));
    return arg;
}

int main(void) {
    main_thread = pthread_self();
    OK(sem_init(&handled, 0, 0));
    signal(SIGUSR1, post);
    OK(atexit(say_goodbye));
    OK(pthread_key_create(&key, say));
    OK(pthread_setspecific(key, "key "));
    pthread_cleanup_push(say, "cleanup ");
    OK(pthread_detach(spawn(outlive, NULL)));
    for (;;) pause();
    pthread_cleanup_pop(0);
}
