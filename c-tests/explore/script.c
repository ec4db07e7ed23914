/* Runs a thread for each argument, the first being the main thread's. Each letter is an action, and each thread
 * prints what its actions saw. No script has a data race. */
#include "../test.h"

#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unthread.h>

enum { MOST_THREADS = 4 };

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_spinlock_t spin;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int pipe_ends[2], futex_word;
static atomic_int x, y;
/* Each belongs to the object of its name. */
static int in_first, in_second, in_recursive, in_rwlock, in_spin, in_once;
static atomic_int in_steps;

static pthread_t threads[MOST_THREADS];
static char seen[MOST_THREADS][64], **scripts;
static long count;
static __thread long me;
static __thread volatile sig_atomic_t signals;

static int inside(pthread_mutex_t *mutex, int *counter, int error) {
    if (error) return 9;
    int before = (*counter)++;
    OK(pthread_mutex_unlock(mutex));
    return before;
}

static int nested(pthread_mutex_t *outer, pthread_mutex_t *inner, int *counter) {
    OK(pthread_mutex_lock(outer));
    int before = inside(inner, counter, pthread_mutex_lock(inner));
    OK(pthread_mutex_unlock(outer));
    return before;
}

static int in_section(bool writes, int error) {
    if (error) return 9;
    int before = writes ? in_rwlock++ : in_rwlock;
    OK(pthread_rwlock_unlock(&rwlock));
    return before;
}

static int in_spin_lock(int error) {
    if (error) return 9;
    int before = in_spin++;
    OK(pthread_spin_unlock(&spin));
    return before;
}

static void unlock_first(void *unused) {
    (void)unused;
    OK(pthread_mutex_unlock(&first));
}

static int wait_once(const struct timespec *deadline) {
    int error;
    OK(pthread_mutex_lock(&first));
    pthread_cleanup_push(unlock_first, NULL);
    error = deadline ? pthread_cond_timedwait(&condition, &first, deadline) : pthread_cond_wait(&condition, &first);
    pthread_cleanup_pop(0);
    return inside(&first, &in_first, 0) + (error ? 5 : 0);
}

static void initialise(void) { in_once = (int)me; }
static void count_signal(int number) { signals += number > 0; }
static bool has_stepped(void *unused) { return !unused && in_steps > 0; }
static void *in_child(void *unused) { return (char *)unused + inside(&first, &in_first, pthread_mutex_lock(&first)); }

static int act(char action) {
    int value = 0;
    char byte = (char)me;
    switch (action) {
    case 'l': return inside(&first, &in_first, pthread_mutex_lock(&first));
    case 'L': return inside(&second, &in_second, pthread_mutex_lock(&second));
    case 't': return inside(&first, &in_first, pthread_mutex_trylock(&first));
    case 'T': return inside(&first, &in_first, pthread_mutex_timedlock(&first, in_ms(CLOCK_REALTIME, 5)));
    case 'n': return nested(&first, &second, &in_second);
    case 'N': return nested(&second, &first, &in_first);
    case 'm': return nested(&recursive, &recursive, &in_recursive);
    case 'i': return in_spin_lock(pthread_spin_lock(&spin));
    case 'I': return in_spin_lock(pthread_spin_trylock(&spin));
    case 'r': return in_section(false, pthread_rwlock_rdlock(&rwlock));
    case 'R': return in_section(false, pthread_rwlock_tryrdlock(&rwlock));
    case 'w': return in_section(true, pthread_rwlock_wrlock(&rwlock));
    case 'W': return in_section(true, pthread_rwlock_trywrlock(&rwlock));
    case 'c': return wait_once(NULL);
    case 'C': return wait_once(in_ms(CLOCK_REALTIME, 5));
    case 's': return pthread_cond_signal(&condition);
    case 'S': return pthread_cond_broadcast(&condition);
    case 'p': return sem_wait(&semaphore);
    case 'P': return sem_trywait(&semaphore);
    case 'q': return sem_timedwait(&semaphore, in_ms(CLOCK_REALTIME, 5));
    case 'v': return sem_post(&semaphore);
    case 'V': return sem_getvalue(&semaphore, &value), value;
    case 'b': return pthread_barrier_wait(&barrier);
    case 'o': return pthread_once(&once, initialise), in_once;
    case 'f': return (int)syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 5000000});
    case 'F': return (int)syscall(SYS_futex, &futex_word, FUTEX_WAKE_PRIVATE, 1);
    case 'y': return unthread_yield(), in_steps++;
    case 'e': return unthread_step("step"), in_steps++;
    case 'a': return unthread_await("await", has_stepped, NULL), in_steps++;
    case 'h': return (int)unthread_choose(2);
    case 'H': return unthread_assume(inside(&first, &in_first, pthread_mutex_lock(&first)) != 1), 0;
    case 'z': return usleep(1000);
    case 'j': return (int)(long)join(spawn(in_child, NULL));
    case 'd': return pthread_detach(spawn(in_child, NULL));
    case 'k': return me == 0 ? pthread_cancel(threads[1]) : (pthread_testcancel(), 0);
    case 'g': return me == 0 ? pthread_kill(threads[1], SIGUSR1), 0 : signals;
    case '>': return (int)write(pipe_ends[1], &byte, 1);
    case '<': return read(pipe_ends[0], &byte, 1) == 1 ? byte : 9;
    case '.': return printf("%ld", me);
    case 'x': exit(0);
    case '0': return atomic_load(&x);
    case '1': return atomic_load(&y);
    case '2': return atomic_store(&x, 1 + (int)me), 0;
    case '3': return atomic_store(&y, 1 + (int)me), 0;
    case '4': return atomic_fetch_add(&x, 1);
    case '5': return atomic_compare_exchange_strong(&x, &value, 7), value;
    case '6': return atomic_thread_fence(memory_order_seq_cst), 0;
    default: abort();
    }
}

static void *perform(void *number) {
    me = (long)number;
    for (size_t at = 0; scripts[me][at]; at++) seen[me][at] = (char)('1' + act(scripts[me][at]));
    return NULL;
}

int main(int words, char **arguments) {
    count = words - 1, scripts = arguments + 1;
    assert(count >= 2 && count <= MOST_THREADS);
    OK(pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE));
    OK(pthread_barrier_init(&barrier, NULL, 2));
    OK(sem_init(&semaphore, 0, 0));
    for (long thread = 0; thread < count; thread++) {
        if (strpbrk(scripts[thread], "<>") && !pipe_ends[1]) OK(pipe(pipe_ends));
        if (strchr(scripts[thread], 'g')) signal(SIGUSR1, count_signal);
    }
    for (long thread = 1; thread < count; thread++) threads[thread] = spawn(perform, (void *)thread);
    perform(0);
    for (long thread = 1; thread < count; thread++) join(threads[thread]);
    for (long thread = 0; thread < count; thread++) printf(" %s", seen[thread]);
}
