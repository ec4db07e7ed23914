// A check that an object is still there, and a use of it, with a delete between them on some schedules.
#include "../together.h"

struct Cache {
    long hits = 0;
};

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
Cache *cache;

static void look_up() {
    pthread_mutex_lock(&lock);
    Cache *seen = cache;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
    if (seen) seen->hits++; /* here */
    pthread_mutex_unlock(&lock);
}

static void drop() {
    pthread_mutex_lock(&lock);
    delete cache; /* here */
    cache = nullptr;
    pthread_mutex_unlock(&lock);
}

int main() {
    cache = new Cache; /* here */
    TOGETHER(look_up, drop);
}
