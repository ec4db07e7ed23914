// pthread_setname_np(3), proc(5): the name shows in /proc (glibc's tst-setgetname).
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(void) {
    char name[32] = "";
    pthread_setname_np(pthread_self(), "renamed");
    fscanf(fopen("/proc/self/comm", "r"), "%31s", name);
    puts(name);
    return strcmp(name, "renamed") != 0;
}
