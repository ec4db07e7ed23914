use proptest::prelude::*;
use unthread_engine::format::schedule::{MAX_STEPS, Schedule};
use unthread_engine::model::settings::{ANY_SLACK, MemoryModel};
use unthread_engine::model::{ChoiceKind, OpKind, ThreadPath};
use unthread_engine::model::{CodeSite, SwitchLevel, Switching};

const SAMPLE: &str = include_str!("sample.schedule");

fn refusal(text: &str) -> String {
    Schedule::parse(text.as_bytes()).expect_err("the file is bad")
}

#[test]
fn the_sample_keeps_its_meaning_and_its_spelling() {
    let schedule = Schedule::parse(SAMPLE.as_bytes()).unwrap();
    assert_eq!(schedule.to_string(), SAMPLE);
    assert_eq!((schedule.settings.slack, schedule.settings.memory_model), (ANY_SLACK, MemoryModel::Sc));
    assert_eq!(schedule.property.as_deref(), Some("the \"queue\" drains # always\n"));
    assert_eq!(schedule.suppressions.as_deref(), Some("tests\\known races.txt"));
    let part = schedule.part(&[]).unwrap();
    assert_eq!((part.steps.len(), part.loop_start), (95, Some(93)));
    let sleep = part.steps[92];
    assert_eq!((sleep.thread, sleep.kind, sleep.early, sleep.line), (0, OpKind::Sleep, true, 18));
    assert_eq!(part.threads[part.steps[88].thread as usize], ThreadPath(vec![2, 1]));
    let answers: Vec<_> = part.answers.iter().map(|answer| (answer.after, answer.choice, answer.value)).collect();
    assert_eq!(answers[..2], [(0, ChoiceKind::Value, 2), (86, ChoiceKind::Spurious, 1)]);
    assert_eq!(schedule.part(&[1, 2]).unwrap().steps.len(), 3);
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let (header, body) = SAMPLE.split_at(SAMPLE.find("process").unwrap());
    for variant in [
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', "\r\n"),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.replace('\n', "  # a comment\n\n\t"),
        SAMPLE.trim_end().to_owned(),
        SAMPLE.replace("end 98", "end"),
        format!("{header}{}", body.to_uppercase().replace(' ', "\t")),
    ] {
        assert_eq!(Schedule::parse(variant.as_bytes()).unwrap().to_string(), SAMPLE, "{variant}");
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    // A bare `end` is a whole file too, and no step is lost by then.
    for length in 0..SAMPLE.rfind("end").unwrap() + 3 {
        assert!(refusal(&SAMPLE[..length]).starts_with("line "), "{length}");
    }
}

#[test]
fn an_edit_is_refused_with_its_line() {
    for (old, new, message) in [
        ("schedule 1", "schedule 2", "line 1: format 2 is from a newer Unthread"),
        ("unthread", "#include <pthread.h>\nint", "line 2: this is no schedule"),
        ("cpus 2", "cpus many", "line 8: cpus is `many`, but it takes a number"),
        ("cpus 2", "cores 2", "line 8: `cores` is neither a setting"),
        ("cpus 2", "slack 0", "line 8: slack is given twice"),
        ("races.txt\"", "races.txt", "line 10: the value has to be in double quotes"),
        ("process main\n", "", "line 12: a line such as `process main`"),
        ("lock cond-wait", "lock cond-wiat", "line 14: `cond-wiat` is not an operation"),
        ("unlock)*40", "unlock*40", "line 14: a repetition"),
        ("*40", &format!("*{MAX_STEPS}"), "line 14: there are more than"),
        ("2.1:", "2.x:", "line 16: `2.x` is not a thread"),
        ("3:    start", "3: value=1 start", "line 17: `value=1` has to follow"),
        ("3:    start\n", "", "line 25: `end` counts `98` steps, but the file has 97"),
        ("process 1.2", "process main", "line 22: process main has a part already"),
        ("end 98", "end 98\nmain: exit", "line 27: there is more after"),
    ] {
        let refusal = refusal(&SAMPLE.replacen(old, new, 1));
        assert!(refusal.starts_with(message), "{refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

    #[test]
    fn a_mangled_file_is_refused_or_can_be_written_again(
        edits in prop::collection::vec((0..SAMPLE.len(), 0..4usize, "[ -~\\né\u{212a}]{0,3}"), 1..4),
    ) {
        let mut bytes = SAMPLE.replace("end 98", "end   ").into_bytes();
        for (at, removed, inserted) in edits {
            bytes.splice(at.min(bytes.len())..(at + removed).min(bytes.len()), inserted.bytes());
        }
        match Schedule::parse(&bytes) {
            Err(message) => prop_assert!(message.starts_with("line "), "{}", message),
            Ok(schedule) => {
                let text = schedule.to_string();
                prop_assert_eq!(Schedule::parse(text.as_bytes()).unwrap().to_string(), text);
            }
        }
    }

    #[test]
    fn any_name_stays_text(name in ".*") {
        let schedule = Schedule { property: Some(name), ..Schedule::default() };
        prop_assert_eq!(Schedule::parse(schedule.to_string().as_bytes()).unwrap(), schedule);
    }
}

#[test]
fn a_schedule_says_where_threads_switch_and_means_calls_if_it_does_not() {
    let file = |lines: &str| format!("unthread schedule 1\n{lines}\nend 0\n");
    let read = |lines: &str| Schedule::parse(file(lines).as_bytes()).map(|schedule| schedule.switching);
    assert_eq!(read("cpus 2"), Ok(Switching::default()));
    let sites = Some(vec![CodeSite::new(0, 0x11a0), CodeSite::new(0x5e1f, 0x9d4f0)]);
    let switching = Switching { level: SwitchLevel::Accesses, compute_time: true, sites };
    assert_eq!(read("SWITCH Accesses\ncpus 2\nswitch-at 5E1F+9d4f0 11a0\ncompute-time true"), Ok(switching.clone()));
    for sites in [switching.sites.clone(), Some(Vec::new()), None] {
        let schedule = Schedule { switching: Switching { sites, ..switching.clone() }, ..Schedule::default() };
        assert_eq!(Schedule::parse(schedule.to_string().as_bytes()), Ok(schedule));
    }
    assert!(read("switch often").unwrap_err().starts_with("line 2: switch is `often`, but it takes calls,"));
    assert!(read("switch-at main").unwrap_err().starts_with("line 2: switch-at is `main`, but it takes places"));
}
