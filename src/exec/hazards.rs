//! Which earlier commands a new use of an allocation must follow.

use std::ops::Range;
use std::sync::Arc;

use super::Command;
use super::ranges::RangeMap;

/// Retired commands are not looked for among fewer entries than this.
const FEW: usize = 8;

/// The last writer of each byte, and its readers since.
///
/// Retired commands are dropped each time a list doubles, so recording takes constant time on
/// average however many commands are waiting.
#[derive(Default)]
pub struct Hazards {
    users: RangeMap<Users>,
    runs_after_pruning: usize,
}

/// How a command uses a range.
#[derive(Clone, Copy)]
pub struct Use {
    /// No other command may use the bytes meanwhile.
    pub excludes: bool,
    /// Poison in any of them fails it.
    pub reads_all: bool,
    /// Its failure poisons all of them.
    pub spoils_all: bool,
}

#[derive(Clone, Default)]
struct Users {
    writer: Option<Arc<Command>>,
    /// A failure of the writer poisons these bytes.
    spoils: bool,
    readers: Vec<Arc<Command>>,
    readers_after_pruning: usize,
}

impl Users {
    /// Drops the retired commands, and says whether any are left.
    fn prune(&mut self) -> bool {
        self.writer.take_if(|writer| writer.is_retired());
        self.readers.retain(|reader| !reader.is_retired());
        self.readers_after_pruning = self.readers.len();
        self.writer.is_some() || !self.readers.is_empty()
    }
}

impl Hazards {
    /// Records that `command` uses `range`, and orders it after the commands that it conflicts with.
    pub fn record(&mut self, range: &Range<usize>, how: Use, command: &Arc<Command>) {
        let follow_writer = |users: &Users| {
            let feeds = users.spoils && how.reads_all;
            users.writer.iter().for_each(|writer| command.follow(writer, feeds));
        };
        if how.excludes {
            let users =
                Users { writer: Some(command.clone()), spoils: how.spoils_all, ..Users::default() };
            self.users.replace(range, Some(users), |old| {
                follow_writer(&old);
                old.readers.iter().for_each(|reader| command.follow(reader, false));
            });
        } else {
            self.users.update(range, |users| {
                if users.readers.len() >= FEW.max(2 * users.readers_after_pruning) {
                    users.prune();
                }
                follow_writer(users);
                users.readers.push(command.clone());
            });
        }
        if self.users.len() >= FEW.max(2 * self.runs_after_pruning) {
            self.users.retain(Users::prune);
            self.runs_after_pruning = self.users.len();
        }
    }
}
