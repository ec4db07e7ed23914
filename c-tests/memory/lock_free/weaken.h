/* An order that the test can weaken: NEEDED(2, order, weaker) is the weaker one when the program is built with -DWEAKEN=2. */
#include <stdatomic.h>

#include "../together.h"

#ifndef WEAKEN
#define WEAKEN 0
#endif
#define NEEDED(number, order, weaker) (WEAKEN == number ? memory_order_##weaker : memory_order_##order)
#define LOAD(object, order) atomic_load_explicit(&(object), order)
#define STORE(object, value, order) atomic_store_explicit(&(object), value, order)
#define RELAXED memory_order_relaxed
