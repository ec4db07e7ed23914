/* The model of monitor.c, with one transition for each step that the C program takes. */
byte number, busy;
bit held;
/* How many threads are about to lock the mutex, and which one waits on the condition variable. */
byte locking, sleeper;

/* A release that enables another thread is followed by a step of its own. */
inline unlock() {
    if
    :: d_step { locking == 0; held = 0; locking++ }
    :: d_step { locking > 0; held = 0 }; locking++
    fi
}

inline update(increment) {
    locking++;
    do
    :: if
       :: d_step { !held && busy < 3; held = 1; locking--; busy++; seen = number }
       :: d_step { !held && busy == 3; held = 1; locking-- };
          do
          :: d_step { held = 0; sleeper = increment };
             d_step { sleeper != increment; locking++ };
             if
             :: atomic { !held && busy < 3; held = 1; locking--; busy++; seen = number; break }
             :: d_step { !held && busy == 3; held = 1; locking-- }
             fi
          od
       fi;
       unlock();
       d_step { !held; held = 1; locking--; number = (seen + increment) % MODULUS; seen = 0; busy--; assert(number < MODULUS) };
       if
       :: sleeper == 0
       :: d_step { sleeper != 0; sleeper = 0 }; skip
       fi;
       unlock()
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
