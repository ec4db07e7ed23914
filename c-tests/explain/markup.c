/* Everything that this program says looks like markup, a quotation or a terminal's command. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unthread.h>

static int level;

static void *work(void *arg) {
    pthread_setname_np(pthread_self(), "</script>\"\033[2J");
    unthread_step("<img src=x onerror=\"document.title='label'\">"); /* </script><script>document.title='source'</script> */
    level = 3;
    return arg;
}

int main(void) {
    pthread_t worker;
    unthread_observe("<b>level</b>", &level, sizeof level);
    pthread_create(&worker, NULL, work, NULL);
    pthread_join(worker, NULL);
    printf("<!-- \033]0;output\a\n");
    return level;
}
