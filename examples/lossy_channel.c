/* Fault injection: a channel that reorders and loses messages. One thread sends
 * 0 and 1, and another receives until it finds nothing. There are 15 histories.
 *
 *     unthread explore --outcomes -- ./lossy_channel
 */
#include <pthread.h>
#include <stdio.h>
#include <unthread.h>

static int messages[2], count;

static void *send_both(void *arg) {
    for (int message = 0; message < 2; message++) {
        unthread_step("send");
        messages[count++] = message;
        printf("sent %d; ", message);
    }
    return arg;
}

int main(void) {
    pthread_t sender;
    pthread_create(&sender, NULL, send_both, NULL);
    for (;;) {
        unthread_step("receive");
        if (count == 0) break;
        int message = messages[--count];
        unthread_step("deliver");
        printf("%s %d; ", unthread_choose(2) ? "lost" : "delivered", message);
    }
    printf("empty; ");
    pthread_join(sender, NULL);
}
