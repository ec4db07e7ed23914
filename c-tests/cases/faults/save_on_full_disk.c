/* Saves its settings by writing a new file and renaming that. It ignores the result of fclose,
 * which is where stdio writes, so a full disk replaces good settings with an empty file. */
#include <assert.h>
#include <stdio.h>
#include <sys/stat.h>

int main(void) {
    FILE *file = fopen("settings.new", "w");
    if (!file || fputs("volume = 11\n", file) < 0) return 0;
#ifdef FIXED
    if (fclose(file)) return 0;
#else
    fclose(file);
#endif
    struct stat saved;
    assert(!rename("settings.new", "settings") && !stat("settings", &saved) && saved.st_size == 12);
    return 0;
}
