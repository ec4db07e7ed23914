/* Names no function of the library's but through the header, so a linker may drop it. */
#include <stdio.h>
#include <unthread.h>

int main(void) { return printf(unthread_test() ? "Unthread" : "glibc") < 0; }
