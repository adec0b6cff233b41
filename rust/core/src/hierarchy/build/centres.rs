//! Trees from the centres of groups, in O(nq) memory.
//!
//! Each group remembers its nearest older group, and looks again only when that one is gone and its
//! own turn has come (Müllner's generic algorithm). One search at a time is bound by memory and by
//! one thread, so the unions that the queue proposes are formed ahead of time, as guesses, and
//! their searches run together. A wrong guess is simply one more group that is gone.

use std::collections::BinaryHeap;

use super::search::Search;
use super::{Neighbour, Priority};
use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::hierarchy::groups::Groups;
use crate::hierarchy::{Linkage, Merge};

/// Guesses conflict once they take up more than a small share of the groups.
const GROUPS_PER_GUESS: usize = 16;
const MOST_GUESSES: usize = 256;

pub fn merges(data: &Data, linkage: Linkage, exec: &Exec) -> Result<Vec<Merge>> {
    let rows = data.rows();
    let groups = Groups::of_rows(data, 0..rows, 3 * (rows + 2 * lookahead(rows)) / 2 + 2);
    exec.check()?;
    let mut builder = Builder {
        linkage,
        exec,
        groups,
        occupants: (0..rows).collect(),
        records: (0..rows)
            .map(|row| Record::new(row, 1.0, State::Node(row)))
            .collect(),
        queue: BinaryHeap::with_capacity(rows),
        guessed: BinaryHeap::new(),
    };
    exec.check()?;
    builder.search((0..rows).collect())?;
    let mut merges = Vec::with_capacity(rows);
    while merges.len() + 1 < rows {
        let group = builder.pop();
        if let Some(merge) = builder.merge(group, rows + merges.len()) {
            merges.push(merge);
        } else if builder.records[group].state != State::Gone {
            builder.look_ahead(group, rows - merges.len())?;
        }
    }
    Ok(merges)
}

fn lookahead(groups: usize) -> usize {
    (groups / GROUPS_PER_GUESS).clamp(1, MOST_GUESSES)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// It is this node of the tree.
    Node(usize),
    /// It will be the union of these two groups, if they merge.
    Guess([usize; 2]),
    Gone,
}

struct Record {
    state: State,
    slot: usize,
    size: f64,
    neighbour: Neighbour,
    /// The last guess that it was made a part of.
    union: Option<usize>,
}

impl Record {
    fn new(slot: usize, size: f64, state: State) -> Self {
        Self {
            state,
            slot,
            size,
            neighbour: Neighbour::NONE,
            union: None,
        }
    }
}

/// Groups are numbered by age, and fill the slots in that order.
struct Builder<'a> {
    linkage: Linkage,
    exec: &'a Exec<'a>,
    groups: Groups,
    /// The group in each slot.
    occupants: Vec<usize>,
    records: Vec<Record>,
    queue: BinaryHeap<Priority>,
    /// The rest of the queue: groups whose union with their neighbour has been guessed.
    guessed: BinaryHeap<Priority>,
}

impl Builder<'_> {
    fn pop(&mut self) -> usize {
        let first = if self.guessed.peek() > self.queue.peek() {
            self.guessed.pop()
        } else {
            self.queue.pop()
        };
        first.expect("two groups remain").1
    }

    fn enqueue(&mut self, group: usize) {
        let neighbour = self.records[group].neighbour;
        if neighbour.height.is_finite() {
            self.queue.push(neighbour.priority(group));
        }
    }

    /// The standing guess that a group is a part of.
    fn guess_of(&self, group: usize) -> Option<usize> {
        let standing = |union: &usize| matches!(self.records[*union].state, State::Guess(_));
        self.records[group].union.filter(standing)
    }

    fn discard(&mut self, group: usize) {
        self.records[group].state = State::Gone;
        self.groups.vacate(self.records[group].slot);
    }

    /// Makes `node` of the first group in the queue and its neighbour, if that was guessed.
    fn merge(&mut self, group: usize, node: usize) -> Option<Merge> {
        let Neighbour { height, index } = self.records[group].neighbour;
        let union = self.guess_of(group)?;
        let states = [index, group, union].map(|group| self.records[group].state);
        let [State::Node(a), State::Node(b), guess] = states else {
            return None;
        };
        (guess == State::Guess([index, group])).then(|| {
            self.discard(index);
            self.discard(group);
            self.records[union].state = State::Node(node);
            self.enqueue(union);
            Merge::new(a, b, height)
        })
    }

    /// Does the search that the `first` of the queue waits for, and more if guesses are running out.
    fn look_ahead(&mut self, first: usize, living: usize) -> Result<()> {
        let neighbour = self.records[first].neighbour.index;
        match self.records[neighbour].state {
            State::Node(_) => {
                for part in [first, neighbour] {
                    if let Some(rival) = self.guess_of(part) {
                        self.discard(rival);
                    }
                }
            }
            State::Guess(_) => self.discard(neighbour),
            State::Gone => {}
        }
        if 2 * self.occupants.len() > 3 * (living + self.guessed.len()) {
            self.compact();
        }
        let room = lookahead(living).saturating_sub(self.guessed.len());
        let more = if room > self.guessed.len() { room } else { 0 };
        let mut seekers = Vec::with_capacity(more + 1);
        let mut blocked = Vec::new();
        let mut next = Some(first);
        while let Some(group) = next {
            let neighbour = self.records[group].neighbour.index;
            let free = |part| self.guess_of(part).is_none();
            match [group, neighbour].map(|group| self.records[group].state) {
                [State::Gone, _] => {}
                [_, State::Gone] => seekers.push(group),
                [_, State::Node(_)] if free(group) && free(neighbour) => {
                    seekers.push(self.guess(group))
                }
                _ => blocked.push(group),
            }
            let wanted = seekers.len() < more && blocked.len() < more;
            next = wanted
                .then(|| self.queue.pop())
                .flatten()
                .map(|(_, group)| group);
        }
        blocked.into_iter().for_each(|group| self.enqueue(group));
        seekers.sort_unstable();
        self.search(seekers)
    }

    /// Forms the union of a group and its neighbour.
    fn guess(&mut self, group: usize) -> usize {
        let neighbour = self.records[group].neighbour;
        let (union, slot) = (self.records.len(), self.occupants.len());
        let parts = [neighbour.index, group];
        let slots = parts.map(|part| self.records[part].slot);
        let sizes = parts.map(|part| self.records[part].size);
        self.groups.set_union(slot, slots, sizes, self.linkage);
        self.occupants.push(union);
        self.records
            .push(Record::new(slot, sizes[0] + sizes[1], State::Guess(parts)));
        for part in parts {
            self.records[part].union = Some(union);
        }
        self.guessed.push(neighbour.priority(group));
        union
    }

    /// Closes the gaps between the slots in use.
    fn compact(&mut self) {
        self.occupants
            .retain(|group| self.records[*group].state != State::Gone);
        for (slot, group) in self.occupants.iter().enumerate() {
            self.groups.relocate(self.records[*group].slot, slot);
            self.records[*group].slot = slot;
        }
    }

    /// Finds the neighbours of `seekers`, which are in increasing order and not in the queue.
    fn search(&mut self, seekers: Vec<usize>) -> Result<()> {
        let slot = |group: usize| self.records[group].slot;
        let start = |&group: &usize| match self.records[group].state {
            State::Guess(parts) => Search::new(slot(group), parts.map(slot)),
            _ => Search::new(slot(group), [slot(group); 2]),
        };
        let mut searches: Vec<_> = seekers.iter().map(start).collect();
        Search::run_all(&mut searches, &self.groups, self.exec)?;
        for (group, Search { mut best, .. }) in seekers.into_iter().zip(searches) {
            best.index = self.occupants[best.index];
            self.records[group].neighbour = best;
            if let State::Node(_) = self.records[group].state {
                self.enqueue(group);
            }
        }
        Ok(())
    }
}
