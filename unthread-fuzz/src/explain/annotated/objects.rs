//! Names for the objects of a run: a static variable's own, or else how the source refers to it, or else a number.

use unthread_engine::Map;
use unthread_engine::model::{OpKind, Space};

use super::{AnnotatedTrace, SourceFile};
use crate::terminal::printable;

/// Calls whose first argument is the object.
const CALLS: [&str; 4] = ["pthread_", "sem_", "mtx_", "cnd_"];
/// Methods of the object.
const METHODS: [&str; 7] = ["lock", "try_lock", "unlock", "wait", "notify_", "acquire", "release"];
/// Types whose constructor takes the object.
const GUARDS: [&str; 4] = ["lock_guard", "unique_lock", "scoped_lock", "shared_lock"];

#[derive(Clone, Default)]
pub struct Names {
    /// The names by address. The flag tells a whole heap block from its first field.
    given: Map<(u64, bool), String>,
    /// How many objects go by each expression, or without one by each noun.
    name_counts: Map<String, usize>,
    seeded: bool,
}

impl AnnotatedTrace {
    /// As in "`queue.lock`" or "#2". `stack` is some place that uses the object.
    pub fn object(&self, noun: &str, address: u64, stack: &[u64]) -> String {
        let mut names = self.objects.borrow_mut();
        // Number the objects in the order of their first use, whichever is described first.
        if !std::mem::replace(&mut names.seeded, true) {
            for step in self.steps.iter().filter(|step| step.op.kind.space() == Space::Object) {
                self.name(&mut names, step.op.kind.noun(), step.op.object, &step.stack);
            }
        }
        self.name(&mut names, noun, address, stack).into()
    }

    /// Gives this trace's names to the same objects in another run of the process.
    pub fn share_names(&self, other: &AnnotatedTrace) {
        other.objects.replace(Names { seeded: false, ..self.objects.borrow().clone() });
    }

    fn name<'names>(&self, names: &'names mut Names, noun: &str, address: u64, stack: &[u64]) -> &'names str {
        names.given.entry((address, noun == OpKind::Free.noun())).or_insert_with(|| {
            let expression = self.symbols.variable(address).or_else(|| {
                // A line touches many variables, but seldom more than one lock.
                let is_memory = OpKind::ALL.iter().any(|kind| kind.space() == Space::Memory && kind.noun() == noun);
                let calls = self.calls(stack);
                let location = calls[0].location.as_ref().filter(|_| calls[0].is_users && !is_memory)?;
                Some(operand(SourceFile::open(&location.file)?.line(location.line)?)?.into())
            });
            let quoted = expression.map(|expression| format!("`{}`", printable(&expression)));
            let count = names.name_counts.entry(quoted.clone().unwrap_or_else(|| noun.into())).or_default();
            *count += 1;
            match quoted {
                Some(quoted) if *count == 1 => quoted,
                Some(quoted) => format!("{quoted} #{count}"),
                None => format!("#{count}"),
            }
        })
    }
}

/// The one synchronisation object that a line of C, C++ or Rust plainly works on.
fn operand(line: &str) -> Option<&str> {
    let in_name = |character: char| character.is_alphanumeric() || character == '_';
    let in_operand = |character: char| in_name(character) || ".->[]".contains(character);
    let line = line.split("//").next()?.split("/*").next()?;
    let mut found = Vec::new();
    for (open, _) in line.match_indices(['(', '{']) {
        let (before, after) = (&line[..open], line[open + 1..].trim_start_matches([' ', '&']));
        let head = before.trim_end_matches(in_name);
        let function = &before[head.len()..];
        let argument = after.split([',', ')', '}']).next()?.trim();
        let receiver = head.strip_suffix('.').or_else(|| head.strip_suffix("->"));
        let declares_guard =
            GUARDS.iter().any(|guard| before.rsplit([';', '(']).next().is_some_and(|it| it.contains(guard)));
        if let Some(receiver) = receiver.filter(|_| METHODS.iter().any(|method| function.starts_with(method))) {
            found.push(&receiver[receiver.trim_end_matches(in_operand).len()..]);
        } else if declares_guard || CALLS.iter().any(|call| function.starts_with(call)) {
            // `scoped_lock both(a, b)` has two.
            let has_more = declares_guard && after.split([')', '}']).next()?.contains(',');
            found.push(if has_more { "" } else { argument });
        }
    }
    found.dedup();
    match found[..] {
        [operand] if operand.starts_with(in_name) && operand.chars().all(in_operand) => Some(operand),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::operand;

    #[test]
    fn an_operand_is_taken_only_where_there_is_no_doubt() {
        for (line, expected) in [
            ("    pthread_mutex_lock(&q->lock); // sem_post(&other)", Some("q->lock")),
            ("while (!ready) pthread_cond_wait(&slots[i].filled, &lock);", Some("slots[i].filled")),
            ("std::lock_guard<std::mutex> hold(mutex_);", Some("mutex_")),
            ("std::unique_lock hold{pool->mutex};", Some("pool->mutex")),
            ("while (backlog_ == 0) wake_.wait(hold);", Some("wake_")),
            ("let guard = self.state.lock().unwrap();", Some("self.state")),
            ("std::scoped_lock both(a, b);", None),
            ("sem_wait(&full); sem_wait(&turn);", None),
            ("pthread_mutex_lock(lock_of(key));", None),
            ("LOCK();", None),
        ] {
            assert_eq!(operand(line), expected, "{line}");
        }
    }
}
