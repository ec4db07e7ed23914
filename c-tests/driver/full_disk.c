/* Preloaded, this leaves five free bytes for the files under $FULL_DISK. Mounting a small disk would need root. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int descriptor, const void *bytes, size_t size) {
    static size_t room = 5;
    char link[64], path[4096] = "";
    const char *disk = getenv("FULL_DISK");
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (disk && readlink(link, path, sizeof path - 1) > 0 && strncmp(path, disk, strlen(disk)) == 0) {
        if (room == 0) return errno = ENOSPC, -1;
        if (size > room) size = room;
        room -= size;
    }
    return syscall(SYS_write, descriptor, bytes, size);
}
