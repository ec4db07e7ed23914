/* The model of registers.c. */
byte shared;

inline update(increment) {
    do
    :: seen = shared;
       d_step { shared = (seen + increment) % MODULUS; seen = 0; assert(shared < MODULUS) }
    od
}

proctype thread(byte increment) {
    byte seen;
    update(increment)
}

init {
    byte seen;
    run thread(1);
    run thread(2);
    run thread(3);
    update(4)
}
