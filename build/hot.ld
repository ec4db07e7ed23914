/* Puts the code that every schedule runs side by side. Scattered, it needs more pages than the
 * processor remembers. The patterns match mangled names; `make lint` fails on one that matches nothing. */
SECTIONS {
    .text.hot : {
        *(.text.*7Session5serve* .text.*RandomSearch*4next* .text.*RandomSearch*6digest* .text.*ChaCha8Core*generate*)
        *(.text.*drop_in_place*job..Plan* .text.*serve..Server*Runner*3run* .text.*5serve6Server* .text.*5serve5begin*)
        *(.text.*restore_hot* .text.*6Worker11abandon_run*)
        *(.text.*x86_647context* .text.*x86_645entry* .text.memcpy .text.memset)
        *(.text.*7runtime4pick12prepare_pick* .text.*7runtime5start14begin_choosing* .text.*5sched7channel4slot*)
        *(.text.*8strategy6seeded* .text.*Sampler*Strategy* .text.*RawTable*6insert*)
        *(.text.*5sched4step* .text.*7runtime6thread* .text.*4sync5mutex* .text.unthread_frames)
        *(.text.*5model6thread* .text.*5model5table* .text.*5model4step* .text.*5model7threads*)
        *(.text.*pthread_create* .text.*pthread_join* .text.*pthread_mutex_lock* .text.*pthread_mutex_unlock*)
        *(.text.*10attributes6decode* .text.*7runtime5start8run_main* .text.*7runtime5start16return_from_main*)
        *(.text.*7runtime4exit4exit* .text.*after_exit_handlers* .text.*4exit8conclude* .text.*13publish_facts*)
    }
}
INSERT BEFORE .text;
