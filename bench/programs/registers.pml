/* The model of registers.c. */
byte shared;

active [4] proctype update() {
    byte seen;
    do
    :: seen = shared;
       d_step { shared = (seen + _pid + 1) % MODULUS; seen = 0; assert(shared < MODULUS) }
    od
}
