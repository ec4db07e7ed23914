/* Puts the code that every schedule runs side by side. Scattered, it needs more pages than the
 * processor remembers. The patterns match mangled names; one that matches nothing only costs speed. */
SECTIONS {
    .text.hot : {
        *(.text.*7Session5serve* .text.*Campaign*4next* .text.*Campaign*6digest* .text.*ChaCha8Core*generate*)
        *(.text.*drop_in_place*job..Plan* .text.*serve..Server*Runner*3run* .text.*5serve5begin*)
        *(.text.*5Pages7restore* .text.*restore_hot* .text.*6Worker7go_home* .text.*6worker7capture*)
        *(.text.*x86_647context* .text.*x86_645entry* .text.*4Heap4take* .text.memcpy .text.memset)
        *(.text.*7runtime5start14begin_choosing* .text.*7runtime5start10begin_with* .text.*7runtime7channel4slot*)
        *(.text.*8strategy6seeded* .text.*Sampler*Strategy* .text.*RawTable*6insert*)
        *(.text.*7runtime4step* .text.*7runtime6thread* .text.*7runtime4sync5mutex* .text.unthread_frames)
        *(.text.*5model6thread* .text.*5model5table* .text.*5model5world* .text.*5model5board*)
        *(.text.*pthread_create* .text.*pthread_join* .text.*pthread_mutex_lock* .text.*pthread_mutex_unlock*)
        *(.text.*10attributes6decode* .text.*7runtime5start8run_main* .text.*7runtime5start16return_from_main*)
        *(.text.*7runtime3end4exit* .text.*after_exit_handlers* .text.*3end8conclude* .text.*13publish_facts*)
    }
}
INSERT BEFORE .text;
