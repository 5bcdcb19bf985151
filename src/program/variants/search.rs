//! Which form of a variant to try next.
//!
//! The compiler lists, for each form, the [`Choice`]s that might improve it. Choices interact, so
//! the search is best-first, by one rule: any form that is nearly the fastest may take a choice
//! that it lists, or drop one that it has. A choice is tried again only on a faster form.

use std::mem::discriminant;

use crate::binary::Choice;

/// A form is nearly the fastest if it takes at most this many times as long.
const NEARLY: f64 = 1.1;
/// It is faster than another if it takes less than this share of the time.
const FASTER: f64 = 0.99;
/// A choice that made a form this many times slower is not tried on another.
const RUINOUS: f64 = 1.5;
const MOST_FORMS: usize = 32;

/// A form that has been timed. Times are relative to the first form's.
struct Timed {
    choices: Vec<Choice>,
    untried: Vec<Choice>,
    time: f64,
}

/// A choice, the time of the form that it was last tried on, and the factor that it made.
#[derive(Clone, Copy)]
struct Attempt {
    choice: Choice,
    on: f64,
    factor: f64,
}

pub struct Search {
    /// The fastest first.
    forms: Vec<Timed>,
    attempts: Vec<Attempt>,
    /// The choices of each form that has been asked for.
    tried: Vec<Vec<Choice>>,
    /// What the latest of them changed.
    pending: Option<Attempt>,
}

impl Search {
    /// Starts from a form with these choices, after an earlier process has `tried` others.
    pub fn new(choices: Vec<Choice>, untried: Vec<Choice>, mut tried: Vec<Vec<Choice>>) -> Self {
        if !tried.contains(&choices) {
            tried.push(choices.clone());
        }
        let forms = vec![Timed { choices, untried, time: 1.0 }];
        Self { forms, attempts: Vec::new(), tried, pending: None }
    }

    pub fn tried(&self) -> &[Vec<Choice>] {
        &self.tried
    }

    pub fn is_over(&self) -> bool {
        self.peek().is_none()
    }

    /// The choices of the next form. [`Self::record`] follows, unless it cannot be timed.
    pub fn advance(&mut self) -> Option<Vec<Choice>> {
        let (choices, attempt) = self.peek()?;
        self.attempts.retain(|old| Some(old.choice) != attempt.map(|it| it.choice));
        self.attempts.extend(attempt);
        self.pending = attempt;
        self.tried.push(choices.clone());
        Some(choices)
    }

    /// Takes that form's time, and what it lists.
    pub fn record(&mut self, choices: Vec<Choice>, untried: Vec<Choice>, time: f64) {
        if let Some((_, attempt)) = self.pending.take().zip(self.attempts.last_mut()) {
            attempt.factor = time / attempt.on;
        }
        let position = self.forms.partition_point(|form| form.time <= time);
        self.forms.insert(position, Timed { choices, untried, time });
    }

    fn peek(&self) -> Option<(Vec<Choice>, Option<Attempt>)> {
        let is_new = |choices: &[Choice]| {
            let is_same = |old: &Vec<Choice>| {
                old.len() == choices.len() && old.iter().all(|choice| choices.contains(choice))
            };
            !self.tried.iter().any(is_same)
        };
        if self.tried.len() > MOST_FORMS {
            return None;
        }
        // The first form may have had its choices from another variant.
        if is_new(&[]) {
            return Some((Vec::new(), None));
        }
        let mut near = self.forms.iter().take_while(|it| it.time <= NEARLY * self.forms[0].time);
        near.find_map(|form| {
            let change = |&choice: &Choice| {
                let before = self.attempts.iter().find(|attempt| attempt.choice == choice);
                let is_due =
                    before.is_none_or(|it| form.time < FASTER * it.on && it.factor < RUINOUS);
                let choices = changed(&form.choices, choice);
                let attempt = Attempt { choice, on: form.time, factor: 1.0 };
                (is_due && is_new(&choices))
                    .then(|| (before.map_or(0.0, |it| it.factor), (choices, Some(attempt))))
            };
            let undo = |choice: &Choice| {
                let choices: Vec<_> =
                    form.choices.iter().copied().filter(|it| it != choice).collect();
                is_new(&choices).then_some((0.0, (choices, None)))
            };
            // Those that are new go first, and then those that did best.
            let changes =
                form.untried.iter().filter_map(change).chain(form.choices.iter().filter_map(undo));
            changes.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, next)| next)
        })
    }
}

/// `choices`, with `choice` in place of any of its kind.
fn changed(choices: &[Choice], choice: Choice) -> Vec<Choice> {
    let others = choices.iter().filter(|it| discriminant(*it) != discriminant(&choice));
    others.copied().chain([choice]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The least time that the search finds. `describe` gives a form's time, and what it lists.
    fn least(start: &[Choice], describe: impl Fn(&[Choice]) -> (f64, Vec<Choice>)) -> f64 {
        let (first, untried) = describe(start);
        let mut search = Search::new(start.into(), untried, Vec::new());
        while let Some(choices) = search.advance() {
            let (time, untried) = describe(&choices);
            search.record(choices, untried, time / first);
        }
        search.forms[0].time * first
    }

    #[test]
    fn a_choice_is_tried_again_on_any_faster_form() {
        let all = [Choice::InStep(true), Choice::Tile([1, 3, 1])];
        for (alone, tiled) in [(100.0, 90.0), (120.0, 96.0), (100.0, 98.5)] {
            let describe = |choices: &[Choice]| {
                let [in_step, tile] = all.map(|choice| usize::from(choices.contains(&choice)));
                ([[100.0, alone], [tiled, 50.0]][tile][in_step], all.into())
            };
            assert_eq!(least(&[], describe), 50.0);
        }
    }

    #[test]
    fn a_narrow_win_leaves_the_losers_choices_their_turn() {
        let [small, large] = [1, 4].map(|side| Choice::Tile([side, 1, 1]));
        let describe = |choices: &[Choice]| match choices.last() {
            None => (100.0, vec![small, large]),
            Some(&tile) => (if tile == small { 97.0 } else { 50.0 }, Vec::new()),
        };
        assert_eq!(least(&[], describe), 50.0);
    }

    #[test]
    fn an_early_win_is_dropped_if_it_hinders_a_later_one() {
        let all = [Choice::Prefetch(true), Choice::Unroll(4)];
        let describe = |choices: &[Choice]| {
            let [prefetch, unroll] = all.map(|choice| usize::from(choices.contains(&choice)));
            ([[100.0, 97.0], [80.0, 90.0]][unroll][prefetch], all.into())
        };
        assert_eq!(least(&[], describe), 80.0);
    }

    #[test]
    fn inherited_choices_meet_the_cost_models() {
        let describe =
            |choices: &[Choice]| (if choices.is_empty() { 1.0 } else { 2.0 }, Vec::new());
        assert_eq!(least(&[Choice::Unroll(2)], describe), 1.0);
    }

    #[test]
    fn endless_gains_end() {
        let describe = |choices: &[Choice]| {
            let trips = if let [Choice::Unroll(trips)] = choices { *trips } else { 0 };
            (1.0 / f64::from(trips + 1), vec![Choice::Unroll(trips + 1)])
        };
        assert_eq!(least(&[], describe), 1.0 / (MOST_FORMS + 1) as f64);
    }
}
