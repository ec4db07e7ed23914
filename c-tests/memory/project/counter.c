/* A shared library with a race in it. */
#include <unthread.h>

int counter;

void count(void) { counter++; }
