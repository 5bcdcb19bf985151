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

#[derive(Clone, Default)]
struct Users {
    writer: Option<Arc<Command>>,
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
    pub fn record(&mut self, range: &Range<usize>, writes: bool, command: &Arc<Command>) {
        if writes {
            let users = Users { writer: Some(command.clone()), ..Users::default() };
            self.users.replace(range, Some(users), |old| {
                old.writer.iter().chain(&old.readers).for_each(|earlier| command.follow(earlier));
            });
        } else {
            self.users.update(range, |users| {
                if users.readers.len() >= FEW.max(2 * users.readers_after_pruning) {
                    users.prune();
                }
                users.writer.iter().for_each(|writer| command.follow(writer));
                users.readers.push(command.clone());
            });
        }
        if self.users.len() >= FEW.max(2 * self.runs_after_pruning) {
            self.users.retain(Users::prune);
            self.runs_after_pruning = self.users.len();
        }
    }
}
